// A repository on S3.

#include <cstdlib>
#include <pugixml.hpp>
#include <ranges>

#include "repository/http.h"
#include "repository/layout.h"
#include "repository/store.h"
#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"

namespace sheepfold::repository {
namespace {

constexpr std::uint64_t kDefaultAttempts = 10;
constexpr std::uint64_t kMostAttempts = 1000;
constexpr Duration kFirstBackOff = 100ms;
constexpr Duration kLongestBackOff = 10s;
constexpr std::size_t kMostErrorBytes = 64 * kKiB;
constexpr std::size_t kMostListingBytes = 8 * kMiB;
constexpr std::size_t kMostQuotedBytes = 200;
constexpr std::size_t kMostPrefixBytes = 900;
constexpr int kMostEmptyPages = 1000;

bool is_plain(std::string_view text, std::string_view others) {
    return std::ranges::all_of(text, [others](char letter) {
        return std::isalnum(static_cast<unsigned char>(letter)) != 0 || others.contains(letter);
    });
}

bool has_controls(std::string_view text) {
    return std::ranges::any_of(text, [](unsigned char letter) { return std::iscntrl(letter) != 0; });
}

/// The first of those that is set, without the blanks that a file of variables may leave.
std::string variable(std::initializer_list<const char*> names, std::string_view otherwise = "") {
    for (const char* name : names) {
        const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any.
        if (value != nullptr && !trimmed(value).empty()) return std::string(trimmed(value));
    }
    return std::string(otherwise);
}

Result<SignedHttp::Account> account_from_environment() {
    SignedHttp::Account account{.key_id = variable({"AWS_ACCESS_KEY_ID"}),
                                .secret = variable({"AWS_SECRET_ACCESS_KEY"}),
                                .session_token = variable({"AWS_SESSION_TOKEN"}),
                                .region = variable({"AWS_REGION", "AWS_DEFAULT_REGION"}, "us-east-1"),
                                .ca_bundle = variable({"AWS_CA_BUNDLE"})};
    if (account.key_id.empty() || account.secret.empty())
        return fail(
            Code::invalid,
            "S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the environment; profiles are not read");
    // These go into headers.
    if (has_controls(account.key_id) || has_controls(account.session_token))
        return fail(Code::invalid, "AWS_ACCESS_KEY_ID and AWS_SESSION_TOKEN must each be one line");
    if (!is_plain(account.region, "-_"))
        return fail(Code::invalid, "AWS_REGION: {} is no region", quoted_text(account.region));
    return account;
}

/// Without a slash at its end.
Result<std::string> url_of_bucket(const std::string& bucket, const std::string& region) {
    std::string endpoint = variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
    if (endpoint.empty()) {
        const std::string host =
            fmt::format("s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
        // Amazon's certificate covers no name with a further dot.
        return is_plain(bucket, "-") ? fmt::format("https://{}.{}", bucket, host)
                                     : fmt::format("https://{}/{}", host, bucket);
    }
    if ((!keyword(endpoint).starts_with("http://") && !keyword(endpoint).starts_with("https://")) ||
        !is_plain(endpoint, "-._~:/[]%"))
        return fail(Code::invalid, "AWS_ENDPOINT_URL must look like https://HOST[:PORT], or with http://");
    while (endpoint.ends_with('/')) endpoint.pop_back();
    return endpoint + '/' + bucket;
}

/// Empty, or with a slash at its end.
Result<std::string> normal_prefix(std::string_view typed) {
    std::string prefix;
    for (const auto part : std::views::split(typed, '/')) {
        const std::string_view step(part.begin(), part.end());
        if (step == "." || step == ".." || has_controls(step))
            return fail(Code::invalid,
                        "a prefix on S3 has no '.' or '..' as a part, and no control character");
        if (!step.empty()) prefix += std::string(step) + '/';
    }
    if (prefix.size() > kMostPrefixBytes)
        return fail(Code::invalid, "a prefix on S3 has at most {} bytes", kMostPrefixBytes);
    return prefix;
}

/// Code::unavailable stands for what is worth another attempt.
Error error_in(const SignedHttp::Response& response) {
    pugi::xml_document document;
    document.load_buffer(response.body.data(), std::min(response.body.size(), kMostErrorBytes));
    const std::string name = document.child("Error").child_value("Code");
    const std::string words = name + ": " + document.child("Error").child_value("Message");
    const long status = response.status;
    Error error{.message =
                    fmt::format("HTTP {}{}", status,
                                name.empty() ? "" : ' ' + quoted_text(words.substr(0, kMostQuotedBytes)))};
    const bool garbled =
        name == "RequestTimeout" || name == "IncompleteBody" || name == "XAmzContentSHA256Mismatch";
    if (status == 507 || name.contains("QuotaExceeded") || name.contains("StorageFull")) {
        error.code = Code::full;
    } else if ((status >= 500 && status != 501) || status == 408 || status == 409 || status == 429 ||
               garbled) {
        error.code = Code::unavailable;
    } else if (status == 404) {
        error.code = Code::missing;
    } else if (status == 412) {
        error.code = Code::exists;
    } else if (status == 416) {
        error.code = Code::corrupt;
    } else if (status / 100 == 3) {
        error.message += "; check AWS_REGION and AWS_ENDPOINT_URL";
    }
    return error;
}

class BucketStore final : public Store {
public:
    BucketStore(std::unique_ptr<SignedHttp> http, std::string url, std::string prefix, std::uint64_t attempts,
                collie::Pacer& pacer)
        : http_(std::move(http)),
          url_(std::move(url)),
          prefix_(std::move(prefix)),
          attempts_(attempts),
          pacer_(pacer) {}

    Result<> put(const std::string& name, std::span<const Buffer> parts, Mode mode) override {
        SignedHttp::Request request{.method = "PUT",
                                    .url = url_of(name),
                                    .body = parts,
                                    .pacer = mode == Mode::fleeting ? nullptr : &pacer_};
        if (mode == Mode::exclusive) request.headers.emplace_back("If-None-Match: *");
        const auto done = ask(std::move(request), "write", name, mode == Mode::fleeting ? 1 : attempts_);
        return done ? Result<>() : pass_on(done);
    }

    Result<std::string> get(const std::string& name, std::size_t most) override {
        auto bytes =
            ask({.url = url_of(name), .most_bytes = most, .pacer = &pacer_}, "read", name, attempts_);
        if (bytes && bytes->size() > most)
            return fail(Code::corrupt, "{} is larger than such a file can be", name);
        return bytes;
    }

    Result<std::string> get_part(const std::string& name, std::uint64_t offset, std::size_t length) override {
        auto bytes = ask({.url = url_of(name),
                          .headers = {fmt::format("Range: bytes={}-{}", offset, offset + length - 1)},
                          .most_bytes = length,
                          .pacer = &pacer_},
                         "read", name, attempts_);
        if (bytes && bytes->size() != length) return fail(Code::corrupt, "{} is cut short", name);
        return bytes;
    }

    Result<> list(const std::string& folder, const Visitor& visit) override {
        const auto malformed = [] {
            return fail(Code::failed, "S3's listing of the repository is malformed, or has no end");
        };
        std::string token;
        std::string last_key;
        for (int empty_pages = 0; empty_pages < kMostEmptyPages; ++empty_pages) {
            const std::string url =
                fmt::format("{}/?{}list-type=2&prefix={}", url_,
                            token.empty() ? "" : "continuation-token=" + SignedHttp::escaped(token) + '&',
                            SignedHttp::escaped(prefix_ + folder));
            auto page = ask({.url = url, .most_bytes = kMostListingBytes}, "list", folder, attempts_);
            if (!page) return pass_on(page);
            pugi::xml_document document;
            if (!document.load_buffer_inplace(page->data(), page->size())) return malformed();
            const pugi::xml_node listing = document.child("ListBucketResult");
            for (const pugi::xml_node entry : listing.children("Contents")) {
                const std::string key = entry.child_value("Key");
                if (key <= last_key || !key.starts_with(prefix_ + folder)) return malformed();
                last_key = key;
                empty_pages = 0;
                // Consoles make such objects to stand for folders.
                if (key.ends_with('/')) continue;
                if (auto seen = visit(key.substr(prefix_.size()), entry.child("Size").text().as_ullong());
                    !seen)
                    return seen;
            }
            // A listing that merely looks complete could cost a save.
            if (listing.child_value("IsTruncated") == std::string_view("false")) return {};
            token = listing.child_value("NextContinuationToken");
            if (token.empty()) break;
        }
        return malformed();
    }

    Result<> remove(const std::string& name) override {
        const auto done = ask({.method = "DELETE", .url = url_of(name)}, "remove", name, attempts_);
        return done || done.error().code == Code::missing ? Result<>() : pass_on(done);
    }

    /// S3 keeps nothing of a PUT that did not end.
    Result<> remove_unfinished() override { return {}; }

private:
    [[nodiscard]] std::string url_of(const std::string& name) const {
        std::string url = url_;
        for (const std::string key = prefix_ + name; const auto step : std::views::split(key, '/'))
            url += '/' + SignedHttp::escaped({step.begin(), step.end()});
        return url;
    }

    Result<std::string> ask(SignedHttp::Request request, std::string_view action, const std::string& name,
                            std::uint64_t attempts) {
        request.most_bytes = std::max(request.most_bytes, kMostErrorBytes);
        Duration back_off = kFirstBackOff;
        for (std::uint64_t attempt = 1;; ++attempt) {
            auto response = http_->perform(request);
            if (response && response->status / 100 == 2) return std::move(response->body);
            const Error error = response ? error_in(*response) : response.error();
            if (error.code != Code::unavailable || attempt >= attempts)
                return fail(error.code, "cannot {} {} on S3{}: {}", action, quoted_text(prefix_ + name),
                            attempt > 1 ? fmt::format(", in {} attempts", attempt) : "", error.message);
            // Those that failed together do not all come back together.
            std::this_thread::sleep_for(back_off / 2 + Duration(draw_number() % (back_off / 2).count()));
            back_off = std::min(2 * back_off, kLongestBackOff);
        }
    }

    std::unique_ptr<SignedHttp> http_;
    std::string url_;
    std::string prefix_;
    std::uint64_t attempts_;
    collie::Pacer& pacer_;
};

}  // namespace

Result<std::unique_ptr<Store>> open_bucket(std::string_view path, Duration timeout, collie::Pacer& pacer) {
    const std::string bucket(path.substr(0, path.find('/')));
    if (bucket.empty() || bucket.size() > kMaxNameBytes || bucket.starts_with('.') ||
        !is_plain(bucket, "-._"))
        return fail(
            Code::invalid,
            "{} is no bucket's name; write s3://BUCKET/PREFIX, and give the server in AWS_ENDPOINT_URL",
            quoted_text(bucket));
    auto prefix = normal_prefix(path.substr(bucket.size()));
    if (!prefix) return pass_on(prefix);
    auto account = account_from_environment();
    if (!account) return pass_on(account);
    auto url = url_of_bucket(bucket, account->region);
    if (!url) return pass_on(url);
    const auto attempts =
        parse_number(variable({"AWS_MAX_ATTEMPTS"}, std::to_string(kDefaultAttempts)), 1, kMostAttempts);
    if (!attempts) return fail(Code::invalid, "AWS_MAX_ATTEMPTS: {}", attempts.error().message);
    return std::make_unique<BucketStore>(std::make_unique<SignedHttp>(std::move(*account), timeout),
                                         std::move(*url), std::move(*prefix), *attempts, pacer);
}

}  // namespace sheepfold::repository
