#pragma once

#include <optional>
#include <string>
#include <vector>

#include "command.h"
#include "sheepfold/wire/client.h"

namespace sheepfold::collie {

/// Whether a later attempt may succeed.
constexpr bool is_transient(Code code) {
    return code == Code::unavailable || code == Code::retry || code == Code::closed;
}

/// Talks to the sheep that the user chose. It connects on first use, so bad arguments are found before.
class Session {
public:
    static Result<Session> create(const Arguments& arguments);

    /// For the sheep at HOST or HOST:PORT, which `option` has given, with this one's timeout.
    [[nodiscard]] Result<Session> at(const std::string& address, std::string_view option,
                                     std::optional<std::string> key_file) const;
    /// To the same sheep. A connection opens only one VDI.
    [[nodiscard]] Session another() const;

    [[nodiscard]] Duration timeout() const { return timeout_; }
    /// The user's timeout, from now.
    [[nodiscard]] wire::Deadline deadline() const { return wire::deadline_in(timeout_); }
    Result<wire::Client*> client(wire::Deadline deadline);
    [[nodiscard]] const Address& address() const { return address_; }

    /// After a transient failure, the next call connects anew. Code::failed for a request that is newer
    /// than the sheep.
    wire::Reply call(wire::Method method, const wire::Message& request, wire::Deadline deadline);

    /// From the next call on.
    void use_key(const Key& key);
    /// Whether the sheep has refused a request that it does not know.
    [[nodiscard]] bool is_too_old() const { return too_old_; }

    template <typename Answer>
    Result<Answer> ask(wire::Method method, const wire::Message& request = {}) {
        return wire::parse_reply<Answer>(call(method, request, deadline()));
    }

    /// Waits until nothing listens at any of these addresses.
    Result<Report> await_stop(const std::vector<std::string>& addresses) const;

private:
    Session(const Address& address, Duration timeout, std::optional<std::string> key_file)
        : address_(address), timeout_(timeout), key_file_(std::move(key_file)) {}

    Result<> introduce(wire::Deadline deadline);

    Address address_;
    Duration timeout_;
    std::optional<std::string> key_file_;
    std::optional<NamedKey> key_;
    std::optional<wire::Client> client_;
    bool too_old_ = false;
};

/// Reads "HOST:PORT".
Result<Address> parse_address(std::string_view text);

}  // namespace sheepfold::collie
