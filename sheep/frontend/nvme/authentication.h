#pragma once

#include "frontend/nvme/fabric.h"
#include "frontend/nvme/protocol.h"
#include "sheepfold/io/random.h"

namespace sheepfold::nvme {

/// The controller's side of DH-HMAC-CHAP on one queue, with SHA-256 and without a Diffie-Hellman group, which
/// only a guessable key would need. Does no I/O.
class Authentication {
public:
    /// The host has a key.
    Authentication(Host host, std::string subsystem, Random& random)
        : host_(std::move(host)), subsystem_(std::move(subsystem)), random_(random) {}

    [[nodiscard]] static bool takes(const Command& command) {
        return command.is_fabrics(fabrics::kAuthenticationSend) ||
               command.is_fabrics(fabrics::kAuthenticationReceive);
    }
    Completion handle(const Command& command);

    /// Either holds once the host has been told.
    [[nodiscard]] bool has_succeeded() const { return step_ == Step::succeeded && !answer_; }
    [[nodiscard]] bool has_failed() const { return step_ == Step::failed && !answer_; }

private:
    /// What the host has to send next.
    enum class Step : std::uint8_t { negotiation, reply, confirmation, succeeded, failed };
    enum class Failure : std::uint8_t {
        proof = 1,
        protocol = 2,
        channel = 3,
        hash = 4,
        group = 5,
        payload = 6,
        message = 7
    };

    void take(std::string_view message);
    void negotiate(std::string_view message);
    void check_reply(std::string_view message);
    void refuse(Failure failure);
    [[nodiscard]] Structure begin_message(std::uint8_t type, std::uint8_t id, std::size_t size) const;
    [[nodiscard]] std::string signed_part(std::string_view challenge, std::uint32_t sequence,
                                          bool by_host) const;

    Host host_;
    std::string subsystem_;
    Random& random_;
    Step step_ = Step::negotiation;
    std::uint16_t transaction_ = 0;
    std::uint32_t sequence_ = 0;
    std::string challenge_;
    /// Until the host fetches it.
    std::optional<std::string> answer_;
};

}  // namespace sheepfold::nvme
