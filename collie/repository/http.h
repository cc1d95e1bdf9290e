#pragma once

#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "sheepfold/base/buffer.h"
#include "sheepfold/base/error.h"
#include "sheepfold/base/time.h"
#include "transfer/pacer.h"

namespace sheepfold::repository {

/// Requests with S3's signature, through libcurl. Any thread may call it, and connections are kept.
class SignedHttp {
public:
    struct Account {
        std::string key_id;
        std::string secret;
        std::string session_token;
        std::string region;
        std::string ca_bundle;
    };
    struct Request {
        const char* method = "GET";
        /// In canonical form, since libcurl signs it as it is.
        std::string url;
        std::vector<std::string> headers;
        std::span<const Buffer> body;
        /// Of the answer's body.
        std::size_t most_bytes = 0;
        collie::Pacer* pacer = nullptr;
    };
    struct Response {
        long status = 0;
        std::string body;
    };

    SignedHttp(Account account, Duration timeout) : account_(std::move(account)), timeout_(timeout) {}
    SignedHttp(const SignedHttp&) = delete;
    SignedHttp& operator=(const SignedHttp&) = delete;
    ~SignedHttp();

    /// Code::unavailable if another attempt may help, and Code::corrupt for an answer that is too long.
    Result<Response> perform(const Request& request);
    /// All but letters, digits and "-._~".
    static std::string escaped(std::string_view text);

private:
    void* take_handle();

    Account account_;
    Duration timeout_;
    std::mutex mutex_;
    std::vector<void*> idle_;
};

}  // namespace sheepfold::repository
