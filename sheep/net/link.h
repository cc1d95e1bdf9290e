#pragma once

#include <memory>
#include <optional>

#include "net/destination.h"
#include "sheepfold/io/channel.h"
#include "sheepfold/wire/frame.h"

namespace sheepfold::net {

/// One connection to a peer. Requests leave in the order in which they are started. After any failure it is
/// closed for good, so a request is never delivered once an earlier one has been lost.
class Link : public std::enable_shared_from_this<Link> {
public:
    static std::shared_ptr<Link> open(Network& network, const Destination& to);
    explicit Link(const Destination& to) : to_(to) {}

    /// Code::unavailable if the link fails first, or `group` is abandoned.
    Task<wire::Reply> call(wire::Method method, const wire::Message& request, const void* group);
    /// Stops waiting for the replies to those calls. Their requests may still arrive.
    void abandon(const void* group, std::string_view reason);
    /// Expects no reply, and drops the message if the peer is far behind with reading.
    void tell(wire::Method method, const wire::Message& message);
    void close(std::string_view reason);

    [[nodiscard]] bool closed() const { return channel_->closed(); }
    [[nodiscard]] bool has_unsent() const { return !closed() && channel_->backlog() > 0; }
    [[nodiscard]] Instant opened_at() const { return opened_at_; }
    /// Since when calls have been waiting without any reply.
    [[nodiscard]] std::optional<Instant> silent_since() const;

private:
    struct Pending : ListLink {
        std::uint64_t call = 0;
        const void* group = nullptr;
        std::optional<wire::Reply> reply;
        Condition answered;
    };

    static Task<> run(std::shared_ptr<Link> self, Network& network);
    Task<Result<>> take_replies(Network& network);
    void fail_call(Pending& pending, std::string_view reason) const;

    Destination to_;
    std::shared_ptr<Channel> channel_ = std::make_shared<Channel>();
    Instant opened_at_ = now();
    Instant progress_at_ = opened_at_;
    std::uint64_t last_call_ = 0;
    std::uint64_t replies_ = 0;
    /// Replies come nearly in order, so the search for one is short.
    IntrusiveList<Pending> pending_;
};

}  // namespace sheepfold::net
