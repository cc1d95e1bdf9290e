#include "nbd/server.h"

#include "base/log.h"
#include "nbd/bounds.h"
#include "nbd/handshake.h"
#include "nbd/transmission.h"
#include "sheepfold/base/units.h"

namespace sheepfold::nbd {
namespace {

/// What makes accepting fail, such as a lack of descriptors, does not pass at once.
constexpr Duration kAcceptPause = 100ms;

Task<> close_unless_woken(Channel& channel, Condition& negotiated) {
    const Instant deadline = now() + kHandshakePatience;
    co_await negotiated.wait_until(deadline);
    if (now() >= deadline) channel.close();
}

}  // namespace

Task<> Server::serve(Listener& listener) {
    bool turning_away = false;
    while (true) {
        auto stream = co_await listener.accept();
        if (!stream && stream.error().code == Code::closed) co_return;
        if (stream && connections_ < kMaxConnections) {
            turning_away = false;
            spawn(serve_client(std::move(*stream)));
            continue;
        }
        if (!std::exchange(turning_away, true)) {
            log::warning("turning NBD clients away: {}",
                         stream ? fmt::format("all {} connections are in use", kMaxConnections)
                                : stream.error().message);
        }
        if (!stream) co_await sleep_for(kAcceptPause);
    }
}

Task<> Server::serve_client(std::unique_ptr<Stream> stream) {
    ++connections_;
    const auto channel = std::make_shared<Channel>(std::move(stream));
    Condition negotiated;
    Task<> watchdog = close_unless_woken(*channel, negotiated);
    watchdog.start();
    auto target = co_await negotiate(*channel, volumes_);
    negotiated.notify_all();

    if (target) {
        const std::string name = quoted_text(target->name);
        log::debug("an NBD client opened {}", name);
        Task<Result<>> transmission = transmit(channel, std::move(*target));
        const Result<> ended = co_await transmission;
        if (!ended) log::warning("dropped an NBD client of {}: {}", name, ended.error().message);
    } else if (target.error().code != Code::closed) {
        log::info("refused an NBD client: {}", target.error().message);
    }
    channel->close();
    co_await watchdog;
    --connections_;
}

}  // namespace sheepfold::nbd
