#include "repository/http.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <gnutls/crypto.h>

#include <array>

#include "sheepfold/base/invariant.h"
#include "sheepfold/base/units.h"

namespace sheepfold::repository {
namespace {

/// libcurl brings some thirty libraries along. Linked in, it would slow the start of every command.
struct Libcurl {
    void* library = load();

    static void* load() {
        void* found = ::dlopen("libcurl-gnutls.so.4", RTLD_NOW);
        return found != nullptr ? found : ::dlopen("libcurl.so.4", RTLD_NOW);
    }
    template <typename Function>
    Function* find(const char* name) const {
        return library == nullptr ? nullptr : reinterpret_cast<Function*>(::dlsym(library, name));
    }

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the name that it declares.
#define LIBCURL_FUNCTION(name) decltype(&curl_##name) name = find<decltype(curl_##name)>("curl_" #name)
    LIBCURL_FUNCTION(global_init);
    LIBCURL_FUNCTION(easy_init);
    LIBCURL_FUNCTION(easy_reset);
    LIBCURL_FUNCTION(easy_setopt);
    LIBCURL_FUNCTION(easy_perform);
    LIBCURL_FUNCTION(easy_getinfo);
    LIBCURL_FUNCTION(easy_strerror);
    LIBCURL_FUNCTION(easy_escape);
    LIBCURL_FUNCTION(easy_cleanup);
    LIBCURL_FUNCTION(slist_append);
    LIBCURL_FUNCTION(slist_free_all);
    LIBCURL_FUNCTION(free);
#undef LIBCURL_FUNCTION

    bool is_ready = library != nullptr && global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
};

const Libcurl& libcurl() {
    static const Libcurl loaded;
    return loaded;
}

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

Result<std::unique_ptr<SignedHttp>> SignedHttp::create(Account account, Duration timeout) {
    if (!libcurl().is_ready)
        return fail(Code::failed, "S3 needs libcurl; on Debian, install libcurl3-gnutls");
    return std::make_unique<SignedHttp>(std::move(account), timeout);
}

SignedHttp::~SignedHttp() {
    for (void* handle : idle_) libcurl().easy_cleanup(handle);
}

std::string SignedHttp::escaped(std::string_view text) {
    if (text.empty()) return {};
    const std::unique_ptr<char, decltype(&curl_free)> result(
        libcurl().easy_escape(nullptr, text.data(), static_cast<int>(text.size())), libcurl().free);
    INVARIANT(result != nullptr);
    return result.get();
}

void* SignedHttp::take_handle() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) idle_.push_back(libcurl().easy_init());
    void* handle = idle_.back();
    idle_.pop_back();
    INVARIANT(handle != nullptr);
    return handle;
}

Result<SignedHttp::Response> SignedHttp::perform(const Request& request) {
    const Libcurl& curl = libcurl();
    std::vector<std::string> lines = request.headers;
    lines.push_back("x-amz-content-sha256: " + sha256_of(request.body));
    if (!account_.session_token.empty()) lines.push_back("x-amz-security-token: " + account_.session_token);
    curl_slist* headers = nullptr;
    for (const std::string& line : lines) headers = curl.slist_append(headers, line.c_str());

    CURL* handle = take_handle();
    CURLcode code = CURLE_OK;
    const auto set = [&](CURLoption option, auto value) {
        if (code == CURLE_OK) code = curl.easy_setopt(handle, option, value);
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
    if (code == CURLE_OK) code = curl.easy_perform(handle);
    Response response;
    curl.easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &response.status);
    curl.easy_reset(handle);
    curl.slist_free_all(headers);
    {
        const std::scoped_lock lock(mutex_);
        idle_.push_back(handle);
    }

    constexpr long kFirstRedirection = 300;
    if (exchange.overflowed && response.status < kFirstRedirection)
        return fail(Code::corrupt, "it is larger than it can be");
    if (code != CURLE_OK && !exchange.overflowed)
        return fail(is_lasting(code) ? Code::failed : Code::unavailable, "{}",
                    quoted_text(reason.front() != '\0' ? reason.data() : curl.easy_strerror(code)));
    response.body = std::move(exchange.answer);
    return response;
}

}  // namespace sheepfold::repository
