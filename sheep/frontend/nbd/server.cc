#include "frontend/nbd/server.h"

#include "base/log.h"
#include "frontend/nbd/handshake.h"
#include "frontend/nbd/opening.h"
#include "frontend/nbd/transmission.h"
#include "sheepfold/base/units.h"
#include "sheepfold/wire/nbd.h"

namespace sheepfold::nbd {
namespace {

constexpr net::Account::Bounds kInFlight{.bytes = kMaxBytesInFlight, .requests = kMaxRequestsInFlight};

/// `stream` goes to `channel` once the opening is over.
Task<Result<Export>> shake_hands(std::unique_ptr<Stream>& stream, const StartTls& start_tls, Channel& channel,
                                 Premises premises) {
    const auto flags = co_await greet(*stream);
    if (!flags) co_return pass_on(flags);
    if (start_tls) {
        if (const auto asked = co_await await_starttls(*stream); !asked) co_return pass_on(asked);
        stream = start_tls(std::move(stream));
    }

    const Opening opening{.pad_export = (*flags & handshake_flag::kNoZeroes) == 0,
                          .tls = bool(start_tls),
                          .stream = stream.get()};
    channel.attach(std::move(stream));
    co_return co_await negotiate(channel, premises, opening);
}

}  // namespace

Task<> Server::serve(Listener& listener, StartTls start_tls) {
    return accept_policy_.serve(listener,
                                [this, start_tls = std::move(start_tls)](std::unique_ptr<Stream> stream) {
                                    return serve_client(std::move(stream), start_tls);
                                });
}

Task<Result<Export>> Server::admit(std::unique_ptr<Stream> stream, const StartTls& start_tls,
                                   Channel& channel) {
    net::Account account(channel, kInFlight, &budget_);
    // A watch for the end would tie the channel to this thread.
    account.ignore_end();
    const Premises premises{
        .volumes = volumes_, .accept_policy = accept_policy_, .account = account, .identify = identify_};
    auto target = co_await accept_policy_.admit(*stream, shake_hands(stream, start_tls, channel, premises));
    if (!target) channel.close();
    co_await channel.at_rest();
    co_return target;
}

Task<> Server::serve_client(std::unique_ptr<Stream> stream, StartTls start_tls) {
    const auto channel = std::make_shared<Channel>();
    const auto target = co_await admit(std::move(stream), start_tls, *channel);
    if (!target) {
        if (target.error().code != Code::closed) accept_policy_.log_refusal(target.error().message);
        co_return;
    }
    const std::string name = quoted_text(target->name);
    log::debug("an NBD client opened {}", name);
    frontend::Traffic& traffic = traffic_[target->info.thread];
    Fence::Table& fences = fences_[target->info.thread];
    const Result<> ended = co_await run_on(*target->info.thread, [&]() -> Task<Result<>> {
        const std::unique_ptr<volume::Volume> volume = volumes_.open(target->info);
        std::optional<Fence> fence;
        if (target->device_token) {
            fence.emplace(fences, *target->device_token, target->info, *channel, *volume);
            // NBD tells a size only in the handshake.
            volume->on_resized([channel] { channel->close(); });
        }
        net::Account account(*channel, kInFlight, target->info.budget);
        Result<> outcome = co_await transmit(channel, account, *target, *volume, traffic);
        channel->close();
        co_await channel->at_rest();
        co_return outcome;
    });
    if (!ended) log::warning("dropped an NBD client of {}: {}", name, ended.error().message);
}

Task<frontend::Traffic> Server::traffic() {
    frontend::Traffic all{.connections = connections()};
    for (const auto& entry : traffic_) co_await run_on(*entry.first, [&] { all += entry.second; });
    co_return all;
}

}  // namespace sheepfold::nbd
