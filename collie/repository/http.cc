#include "repository/http.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <gnutls/crypto.h>

#include <array>
#include <memory>

#include "sheepfold/base/invariant.h"
#include "sheepfold/base/units.h"

namespace sheepfold::repository {
namespace {

struct Exchange {
    const SignedHttp::Request& request;
    std::span<const Buffer> unsent = request.body;
    /// Of the first of those.
    std::size_t sent = 0;
    std::string answer;
    bool overflowed = false;
};

std::size_t give_body(char* into, std::size_t /*one*/, std::size_t room, void* context) {
    Exchange& exchange = *static_cast<Exchange*>(context);
    while (!exchange.unsent.empty() && exchange.sent == exchange.unsent.front().size()) {
        exchange.unsent = exchange.unsent.subspan(1);
        exchange.sent = 0;
    }
    if (exchange.unsent.empty()) return 0;
    const Bytes rest = exchange.unsent.front().bytes().subspan(exchange.sent);
    const Bytes next = rest.first(std::min(room, rest.size()));
    if (exchange.request.pacer != nullptr) exchange.request.pacer->take(next.size());
    copy_bytes(next, std::as_writable_bytes(std::span(into, room)));
    exchange.sent += next.size();
    return next.size();
}

std::size_t take_answer(char* bytes, std::size_t /*one*/, std::size_t count, void* context) {
    Exchange& exchange = *static_cast<Exchange*>(context);
    exchange.overflowed = exchange.answer.size() + count > exchange.request.most_bytes;
    if (exchange.overflowed) return 0;
    if (exchange.request.pacer != nullptr) exchange.request.pacer->take(count);
    exchange.answer.append(bytes, count);
    return count;
}

std::string sha256_of(std::span<const Buffer> parts) {
    gnutls_hash_hd_t hash = nullptr;
    const int error = gnutls_hash_init(&hash, GNUTLS_DIG_SHA256);
    INVARIANT(error == 0);
    for (const Buffer& part : parts) gnutls_hash(hash, part.data(), part.size());
    std::array<unsigned char, 32> digest{};
    gnutls_hash_deinit(hash, digest.data());
    return fmt::format("{:02x}", fmt::join(digest, ""));
}

bool is_lasting(CURLcode code) {
    return code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE ||
           code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_UNKNOWN_OPTION;
}

}  // namespace

SignedHttp::~SignedHttp() {
    for (void* handle : idle_) curl_easy_cleanup(handle);
}

std::string SignedHttp::escaped(std::string_view text) {
    if (text.empty()) return {};
    const std::unique_ptr<char, decltype(&curl_free)> result(
        curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
    INVARIANT(result != nullptr);
    return result.get();
}

void* SignedHttp::take_handle() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) idle_.push_back(curl_easy_init());
    void* handle = idle_.back();
    idle_.pop_back();
    INVARIANT(handle != nullptr);
    return handle;
}

Result<SignedHttp::Response> SignedHttp::perform(const Request& request) {
    std::vector<std::string> lines = request.headers;
    lines.push_back("x-amz-content-sha256: " + sha256_of(request.body));
    if (!account_.session_token.empty()) lines.push_back("x-amz-security-token: " + account_.session_token);
    curl_slist* headers = nullptr;
    for (const std::string& line : lines) headers = curl_slist_append(headers, line.c_str());

    CURL* handle = take_handle();
    CURLcode code = CURLE_OK;
    const auto set = [&](CURLoption option, auto value) {
        if (code == CURLE_OK) code = curl_easy_setopt(handle, option, value);
    };
    Exchange exchange{.request = request};
    std::array<char, CURL_ERROR_SIZE> reason{};
    const long seconds = timeout_ / 1s;
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", account_.region).c_str());
    set(CURLOPT_USERNAME, account_.key_id.c_str());
    set(CURLOPT_PASSWORD, account_.secret.c_str());
    if (!account_.ca_bundle.empty()) set(CURLOPT_CAINFO, account_.ca_bundle.c_str());
    set(CURLOPT_HTTPHEADER, headers);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_ERRORBUFFER, reason.data());
    set(CURLOPT_CONNECTTIMEOUT, seconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, seconds);
    set(CURLOPT_WRITEFUNCTION, take_answer);
    set(CURLOPT_WRITEDATA, &exchange);
    if (request.method == std::string_view("PUT")) {
        curl_off_t bytes = 0;
        for (const Buffer& part : request.body) bytes += static_cast<curl_off_t>(part.size());
        set(CURLOPT_UPLOAD, 1L);
        set(CURLOPT_INFILESIZE_LARGE, bytes);
        set(CURLOPT_READFUNCTION, give_body);
        set(CURLOPT_READDATA, &exchange);
    }
    set(CURLOPT_CUSTOMREQUEST, request.method);
    if (code == CURLE_OK) code = curl_easy_perform(handle);
    Response response;
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &response.status);
    curl_easy_reset(handle);
    curl_slist_free_all(headers);
    {
        const std::scoped_lock lock(mutex_);
        idle_.push_back(handle);
    }

    constexpr long kFirstRedirection = 300;
    if (exchange.overflowed && response.status < kFirstRedirection)
        return fail(Code::corrupt, "it is larger than it can be");
    if (code != CURLE_OK && !exchange.overflowed)
        return fail(is_lasting(code) ? Code::failed : Code::unavailable, "{}",
                    quoted_text(reason.front() != '\0' ? reason.data() : curl_easy_strerror(code)));
    response.body = std::move(exchange.answer);
    return response;
}

}  // namespace sheepfold::repository
