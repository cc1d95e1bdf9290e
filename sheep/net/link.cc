#include "net/link.h"

#include "net/framing.h"

namespace sheepfold::net {
namespace {

constexpr std::uint64_t kMaxUnsentBytes = 4 * kMiB;

}  // namespace

std::shared_ptr<Link> Link::open(Network& network, const Destination& to) {
    auto link = std::make_shared<Link>(to);
    link->channel_->send(wire::encode_hello(to.node));
    spawn(run(link, network));
    return link;
}

Task<> Link::run(std::shared_ptr<Link> self, Network& network) {
    const Result<> outcome = co_await self->take_replies(network);
    self->close(outcome.error().message);
}

/// Ends only with an error.
Task<Result<>> Link::take_replies(Network& network) {
    auto stream = co_await network.connect(to_.address);
    if (!stream) co_return pass_on(stream);
    channel_->attach(std::move(*stream));
    const auto peer = co_await read_hello(*channel_);
    if (!peer) co_return pass_on(peer);
    if (*peer != to_.node) co_return fail(Code::closed, "another node has that address now");

    while (true) {
        const auto header = co_await read_header(*channel_);
        if (!header) co_return pass_on(header);
        auto message = co_await read_body(*channel_, *header);
        if (!message) co_return pass_on(message);
        progress_at_ = now();
        ++replies_;
        for (Pending& pending : pending_) {
            if (pending.call != header->call) continue;
            pending.reply = wire::to_reply(*header, std::move(*message));
            pending.answered.notify_all();
            pending.unlink();
            break;
        }
    }
}

Task<wire::Reply> Link::call(wire::Method method, const wire::Message& request, const void* group) {
    if (closed()) co_return fail(Code::unavailable, "cannot reach {}", to_string(to_.address));
    if (replies_ >= last_call_) progress_at_ = now();
    Pending pending;
    pending.call = ++last_call_;
    pending.group = group;
    pending_.push_back(pending);
    send_frame(*channel_, method, 0, pending.call, request);
    while (!pending.reply) co_await pending.answered.wait();
    co_return std::move(*pending.reply);
}

void Link::tell(wire::Method method, const wire::Message& message) {
    if (channel_->backlog() < kMaxUnsentBytes) send_frame(*channel_, method, 0, 0, message);
}

void Link::fail_call(Pending& pending, std::string_view reason) const {
    pending.reply = fail(Code::unavailable, "cannot reach {}: {}", to_string(to_.address), reason);
    pending.answered.notify_all();
    pending.unlink();
}

void Link::abandon(const void* group, std::string_view reason) {
    for (auto next = pending_.begin(); next != pending_.end();) {
        Pending& pending = *next;
        ++next;
        if (pending.group == group) fail_call(pending, reason);
    }
}

void Link::close(std::string_view reason) {
    channel_->close();
    while (!pending_.empty()) fail_call(pending_.front(), reason);
}

std::optional<Instant> Link::silent_since() const {
    if (replies_ >= last_call_ || closed()) return std::nullopt;
    return progress_at_;
}

}  // namespace sheepfold::net
