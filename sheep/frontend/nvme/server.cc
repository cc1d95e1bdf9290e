#include "frontend/nvme/server.h"

#include "base/log.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/units.h"
#include "sheepfold/io/nvme_names.h"

namespace sheepfold::nvme {
namespace {

constexpr std::size_t kConnectDataBytes = 1024;
constexpr unsigned kControllersInASlot = 256;
constexpr std::uint64_t kMustAuthenticate = 1U << 17U;

std::string nqn_at(std::string_view data, std::size_t offset) {
    const std::string_view text = data.substr(offset, 256);
    return std::string(text.substr(0, text.find('\0')));
}

/// Names the field of Connect's data that is at fault.
Completion invalid_at(std::uint64_t offset) {
    return {.status = Status::invalid_parameters, .result = 1U << 16U | offset};
}

}  // namespace

struct Server::Caller {
    std::shared_ptr<Link> link;
    std::string remote_host;
    std::optional<net::AcceptPolicy::Seat> seat;
    std::uint16_t queue = 0;
    std::shared_ptr<Controller> controller;
    std::optional<Authentication> authentication;
    /// For the log.
    std::string refusal = "its Connect is malformed";
};

Task<> Server::serve(Listener& listener) {
    return accept_policy_.serve(
        listener, [this](std::unique_ptr<Stream> stream) { return serve_caller(std::move(stream)); });
}

Task<> Server::serve_caller(std::unique_ptr<Stream> stream) {
    Stream& socket = *stream;
    Caller caller{.link = std::make_shared<Link>(std::move(stream)), .remote_host = socket.remote_host()};
    Result<> outcome = co_await accept_policy_.admit(socket, admit(caller));
    if (outcome) {
        Task<Result<>> serving =
            caller.queue == 0 ? caller.controller->run(std::move(caller.authentication)) : serve_io(caller);
        outcome = co_await serving;
        if (!outcome)
            log::warning("dropped the NVMe host {}: {}", quoted_text(caller.controller->terms().host.nqn),
                         outcome.error().message);
    } else {
        if (outcome.error().code != Code::closed) accept_policy_.log_refusal(outcome.error().message);
        co_await caller.link->end();
    }
    if (caller.controller && caller.queue == 0)
        controllers_.erase({caller.controller->terms().subsystem.vdi, caller.controller->terms().id});
}

Task<Result<>> Server::admit(Caller& caller) {
    Link& link = *caller.link;
    if (auto opened = co_await link.open(); !opened) co_return opened;
    const auto first = co_await link.receive();
    if (!first) co_return pass_on(first);
    const auto connected = co_await connect(caller, *first);
    if (!connected) co_return pass_on(connected);
    link.complete(first->id(), *connected);
    if (connected->status != Status::success) co_return fail(Code::denied, "{}", caller.refusal);

    while (caller.authentication && !caller.authentication->has_succeeded()) {
        co_await link.channel().flushed();
        const auto command = co_await link.receive();
        if (!command) co_return pass_on(command);
        link.complete(command->id(), Authentication::takes(*command)
                                         ? caller.authentication->handle(*command)
                                         : Completion{.status = Status::authentication_required});
        if (caller.authentication->has_failed())
            co_return fail(Code::denied, "{} has failed to authenticate",
                           quoted_text(caller.controller->terms().host.nqn));
    }
    // Only now, so that strangers take no seat.
    auto seat = accept_policy_.seat_client();
    if (!seat) co_return pass_on(seat);
    caller.seat.emplace(std::move(*seat));
    co_await link.channel().at_rest();
    co_return {};
}

Task<Result<Completion>> Server::connect(Caller& caller, const Command& command) {
    if (!command.is_fabrics(fabrics::kConnect)) co_return Completion{.status = Status::out_of_sequence};
    if (const Status fits = command.check_transfer(kConnectDataBytes);
        fits != Status::success || command.data.empty())
        co_return Completion{.status = command.data.empty() ? Status::invalid_descriptor : fits};
    if (command.at<std::uint16_t>(40) != 0) co_return Completion{.status = Status::incompatible_format};
    const auto last_entry = command.at<std::uint16_t>(44);
    if (last_entry == 0 || last_entry >= kMaxQueueEntries)
        co_return Completion{.status = Status::invalid_parameters, .result = 44};
    caller.queue = command.at<std::uint16_t>(42);
    caller.link->set_queue(caller.queue, last_entry + 1);

    const std::string_view data = as_text(command.data.bytes());
    const auto place = co_await fabric_.place();
    if (!place) co_return pass_on(place);
    const auto host = fabric_.host(nqn_at(data, 512));
    if (!host) {
        caller.refusal = host.error().message;
        co_return Completion{.status = Status::invalid_host};
    }
    Controller::Terms terms{
        .host = *host,
        .host_id = std::string(data.substr(0, 16)),
        .subsystem = {.cluster = place->cluster, .vdi = vdi_of_nqn(place->cluster, nqn_at(data, 256))},
        .keep_alive = std::chrono::milliseconds(command.dword(12))};
    caller.refusal = fmt::format("there is no subsystem {} for {}", quoted_text(nqn_at(data, 256)),
                                 quoted_text(host->nqn));
    if (terms.subsystem.nqn() != nqn_at(data, 256)) co_return invalid_at(256);
    if (host->key) caller.authentication.emplace(*host, terms.subsystem.nqn(), random_);

    if (caller.queue != 0) {
        caller.refusal = "an I/O queue fits no controller";
        const auto found = controllers_.find({terms.subsystem.vdi, field<std::uint16_t>(data, 16)});
        if (found == controllers_.end() || found->second->terms().host.nqn != host->nqn ||
            found->second->terms().host.key != host->key || found->second->terms().host_id != terms.host_id ||
            !found->second->has_room_for(caller.queue))
            co_return fail(Code::invalid, "{}", caller.refusal);
        caller.controller = found->second;
        co_return Completion{.result = caller.controller->terms().id | (host->key ? kMustAuthenticate : 0)};
    }
    if (terms.subsystem.vdi) {
        auto finding = volumes_.find(fmt::format("@{}", terms.subsystem.vdi.value), host->client);
        const auto found = co_await finding;
        if (!found && found.error().code == Code::unavailable) co_return pass_on(found);
        if (!found) co_return invalid_at(256);
        terms.volume = *found;
        terms.volume.protocol = "nvme";
        terms.volume.remote_host = caller.remote_host;
    }
    co_return make_controller(caller, std::move(terms), place->slot);
}

Completion Server::make_controller(Caller& caller, Controller::Terms terms, std::uint8_t slot) {
    for (unsigned tries = 0; tries < kControllersInASlot; ++tries) {
        terms.id = static_cast<std::uint16_t>(1 + slot * kControllersInASlot +
                                              ++controllers_made_ % kControllersInASlot);
        terms.serial = controllers_made_;
        std::shared_ptr<Controller>& controller = controllers_[{terms.subsystem.vdi, terms.id}];
        if (controller) continue;
        caller.controller = controller = std::make_shared<Controller>(fabric_, caller.link, terms);
        return {.result = terms.id | (terms.host.key ? kMustAuthenticate : 0)};
    }
    caller.refusal = fmt::format("a subsystem has at most {} controllers on a node", kControllersInASlot);
    return {.status = Status::controller_busy};
}

Task<Result<>> Server::serve_io(Caller& caller) {
    Controller& controller = *caller.controller;
    if (!controller.has_room_for(caller.queue))
        co_return fail(Code::invalid, "an I/O queue has come too late");
    const volume::VolumeInfo info = controller.terms().volume;
    volume::Path path{
        .number = controller.terms().serial,
        .is_still_used = [&controller, &control = Thread::current()](Instant deadline) {
            return run_on(control, [&controller, deadline] { return controller.is_still_used(deadline); });
        }};
    const auto queue = std::make_shared<IoQueue>(caller.link, volumes_, info, std::move(path));
    controller.add_queue(caller.queue, queue);
    const Result<> ended = co_await run_on(*info.thread, [&] { return queue->run(); });
    controller.end_io();
    co_return ended;
}

}  // namespace sheepfold::nvme
