#include "frontend/nvme/controller.h"

#include "sheepfold/base/codec.h"

namespace sheepfold::nvme {
namespace {

constexpr Duration kWatchInterval = 500ms;
constexpr Duration kKeepAliveSlack = 2s;
/// Longer than a view change. After that, another path may be of more use to the host.
constexpr Duration kOutagePatience = 8s;
constexpr std::size_t kMostDiscoveredVdis = 16384;

namespace page {
constexpr std::uint8_t kErrors = 0x01;
constexpr std::uint8_t kHealth = 0x02;
constexpr std::uint8_t kFirmware = 0x03;
constexpr std::uint8_t kChangedNamespaces = 0x04;
constexpr std::uint8_t kAccess = 0x0c;
constexpr std::uint8_t kDiscovery = 0x70;
}  // namespace page

namespace feature {
constexpr std::uint8_t kWriteCache = 0x06;
constexpr std::uint8_t kQueues = 0x07;
constexpr std::uint8_t kEvents = 0x0b;
constexpr std::uint8_t kKeepAlive = 0x0f;
}  // namespace feature

Completion with_bytes(std::string_view bytes) {
    return {.data = Buffer::copy_of(as_bytes(bytes))};
}

Task<> hang_up_on(Thread& thread, std::shared_ptr<IoQueue> queue) {
    co_await run_on(thread, [&] { queue->hang_up(); });
}

Task<> abort_on(Thread& thread, std::shared_ptr<IoQueue> queue, std::uint16_t command) {
    co_await run_on(thread, [&] { queue->abort(command); });
}

}  // namespace

Task<Result<>> Controller::run(std::optional<Authentication> authentication) {
    follow_vdi();
    due_notices_ = 0;
    Task<> watching = watch();
    watching.start();
    while (true) {
        const auto command = co_await link_->receive();
        if (!command) {
            if (command.error().code != Code::closed) outcome_ = pass_on(command);
            break;
        }
        last_heard_ = now();
        std::optional<Completion> completion;
        if (authentication && Authentication::takes(*command)) {
            completion = authentication->handle(*command);
        } else {
            completion = co_await handle(*command);
        }
        if (completion) link_->complete(command->id(), std::move(*completion));
        tell_events();
        co_await link_->channel().flushed();
        if (authentication && authentication->has_failed()) cut_off("it has failed to authenticate again");
    }
    has_ended_ = true;
    end_io();
    event_requested_.notify_all();
    co_await link_->end();
    co_await watching;
    co_return outcome_;
}

Task<std::optional<Completion>> Controller::handle(const Command& command) {
    if (command.opcode() == opcode::kFabrics) co_return access_property(command);
    if (!is_enabled()) co_return Completion{.status = Status::out_of_sequence};
    switch (command.opcode()) {
        case opcode::kIdentify: co_return identify(command);
        case opcode::kGetLogPage: co_return co_await read_log(command);
        case opcode::kSetFeatures:
        case opcode::kGetFeatures: co_return access_feature(command);
        case opcode::kAbort: co_return abort(command);
        case opcode::kKeepAlive: co_return Completion();
        case opcode::kEventRequest:
            if (event_request_) co_return Completion{.status = Status::too_many_event_requests};
            event_request_ = command.id();
            ++event_requests_;
            event_requested_.notify_all();
            co_return std::nullopt;
        default: co_return Completion{.status = Status::invalid_opcode};
    }
}

Completion Controller::access_property(const Command& command) {
    constexpr std::uint32_t kCapabilities = 0x00;
    constexpr std::uint32_t kVersionNumber = 0x08;
    constexpr std::uint32_t kConfiguration = 0x14;
    constexpr std::uint32_t kStatus = 0x1c;
    const std::uint32_t property = command.dword(11);
    if (command.is_fabrics(fabrics::kPropertySet) && property == kConfiguration) {
        const bool was_enabled = is_enabled();
        configuration_ = command.dword(12);
        if (is_shut_down() || (was_enabled && !is_enabled())) end_io();
        return {};
    }
    if (!command.is_fabrics(fabrics::kPropertyGet)) return {.status = Status::invalid_field};
    switch (property) {
        // Queues in one piece, 7.5 s to get ready, and the NVM command set.
        case kCapabilities: return {.result = (kMaxQueueEntries - 1U) | 1U << 16U | 15U << 24U | 1ULL << 37U};
        case kVersionNumber: return {.result = kVersion};
        case kConfiguration: return {.result = configuration_};
        case kStatus: return {.result = (is_enabled() ? 1U : 0U) | (is_shut_down() ? 0b1000U : 0U)};
        default: return {.status = Status::invalid_field};
    }
}

Completion Controller::identify(const Command& command) const {
    enum Subject : std::uint8_t { name_space, controller, namespace_list, namespace_names };
    constexpr std::size_t kPageBytes = 4096;
    if (const Status fits = command.check_transfer(kPageBytes); fits != Status::success)
        return {.status = fits};
    const auto subject = command.at<std::uint8_t>(40);
    if (subject == controller) return with_bytes(describe_controller(terms_.subsystem, terms_.id));
    if (subject > namespace_names || !terms_.subsystem.vdi) return {.status = Status::invalid_field};
    if (subject == namespace_list)
        return with_bytes(
            Structure(kPageBytes).set(0, 4, command.name_space() < kNamespace ? kNamespace : 0).view());
    if (command.name_space() != kNamespace) return {.status = Status::invalid_namespace};
    return with_bytes(subject == name_space
                          ? describe_namespace(terms_.subsystem, terms_.volume.size, terms_.volume.read_only)
                          : list_namespace_names(terms_.subsystem));
}

Task<Completion> Controller::read_log(const Command& command) {
    const std::uint64_t length = 4 * (command.at<std::uint32_t>(42) + std::uint64_t{1});
    if (const Status fits = command.check_transfer(length); fits != Status::success)
        co_return {.status = fits};
    const auto which = command.at<std::uint8_t>(40);
    const auto offset = command.at<std::uint64_t>(48);
    if ((which == page::kDiscovery) == static_cast<bool>(terms_.subsystem.vdi))
        co_return {.status = Status::invalid_log_page};
    if (which == page::kDiscovery) {
        if (offset == 0) {
            discovery_.cluster = terms_.subsystem.cluster;
            Task<std::vector<VdiId>> listing = fabric_.vdis_for(terms_.host, kMostDiscoveredVdis);
            discovery_.vdis = co_await listing;
            discovery_.portals = fabric_.portals_for(terms_.host);
        }
        co_return with_bytes(discovery_.part(offset, length));
    }

    std::string log;
    if (which == page::kHealth) {
        log = Structure(4).set(3, 1, 100).take();  // Spare capacity, in percent.
    } else if (which == page::kChangedNamespaces) {
        log = Structure(4).set(0, 4, std::exchange(size_has_changed_, false) ? kNamespace : 0).take();
    } else if (which == page::kAccess) {
        log = describe_access(is_best_path_, access_changes_, (command.at<std::uint8_t>(41) & 1U) == 0);
    } else if (which != page::kErrors && which != page::kFirmware) {
        co_return {.status = Status::invalid_log_page};
    }
    log.erase(0, offset);
    log.resize(length);
    co_return with_bytes(log);
}

Completion Controller::access_feature(const Command& command) {
    const bool sets = command.opcode() == opcode::kSetFeatures;
    const std::uint32_t value = command.dword(11);
    switch (command.at<std::uint8_t>(40)) {
        case feature::kQueues:
            if (sets && !queues_.empty()) return {.status = Status::out_of_sequence};
            if (sets)
                granted_queues_ = static_cast<std::uint16_t>(
                    std::min({value & 0xffffU, value >> 16U, kMaxIoQueues - 1U}) + 1);
            return {.result = (granted_queues_ - 1U) * 0x1'0001ULL};
        case feature::kEvents:
            if (sets) wanted_notices_ = value;
            return {.result = wanted_notices_};
        case feature::kKeepAlive:
            if (sets) terms_.keep_alive = std::chrono::milliseconds(value);
            return {.result = static_cast<std::uint64_t>(terms_.keep_alive / 1ms)};
        case feature::kWriteCache: return {.status = sets ? Status::invalid_field : Status::success};
        default: return {.status = Status::invalid_field};
    }
}

/// An I/O command ends in its own time, and its status says whether it was aborted.
Completion Controller::abort(const Command& command) {
    const auto queue = command.at<std::uint16_t>(40);
    const auto victim = command.at<std::uint16_t>(42);
    if (queue == 0 && event_request_ == victim) {
        event_request_.reset();
        link_->complete(victim, {.status = Status::aborted});
        return {};
    }
    if (const auto found = queues_.find(queue); found != queues_.end())
        spawn(abort_on(*terms_.volume.thread, found->second, victim));
    return {.result = 1};
}

bool Controller::has_room_for(std::uint16_t queue) const {
    return terms_.subsystem.vdi && is_enabled() && !io_has_ended_ && queue <= granted_queues_ &&
           !queues_.contains(queue);
}

void Controller::end_io() {
    io_has_ended_ = true;
    for (const auto& [id, queue] : std::exchange(queues_, {}))
        spawn(hang_up_on(*terms_.volume.thread, queue));
}

Task<bool> Controller::is_still_used(Instant deadline) {
    if (event_requests_ == 0 || (wanted_notices_ & notice::kAccessChanged) == 0) co_return !io_has_ended_;
    // A request that is on its way now may be as old as the write in question.
    const std::uint64_t fresh = event_requests_ + (event_request_ ? 1 : 2);
    follow_vdi();
    while (event_requests_ < fresh && !io_has_ended_ && now() < deadline) {
        due_notices_ |= notice::kAccessChanged;
        tell_events();
        co_await event_requested_.wait_until(deadline);
    }
    co_return event_requests_ >= fresh && !io_has_ended_;
}

Task<> Controller::watch() {
    for (Instant last_served = now(); !has_ended_; co_await fabric_.changed().wait_for(kWatchInterval)) {
        if (fabric_.serves()) last_served = now();
        if (!fabric_.still_admits(terms_.host)) cut_off("its client has been removed");
        if (now() - last_served > kOutagePatience) cut_off("this node does not serve");
        if (terms_.keep_alive > 0s && now() - last_heard_ > terms_.keep_alive + kKeepAliveSlack)
            cut_off("its keep-alives have stopped");
        follow_vdi();
        tell_events();
    }
}

void Controller::follow_vdi() {
    if (!terms_.subsystem.vdi) return;
    const Fabric::Standing standing = fabric_.standing(terms_.subsystem.vdi);
    if (standing.size && std::exchange(terms_.volume.size, *standing.size) != *standing.size) {
        size_has_changed_ = true;
        due_notices_ |= notice::kNamespaceChanged;
    }
    if (std::exchange(is_best_path_, standing.is_owned_here) != standing.is_owned_here) {
        ++access_changes_;
        due_notices_ |= notice::kAccessChanged;
    }
}

void Controller::tell_events() {
    const std::uint32_t due = due_notices_ & wanted_notices_;
    if (!event_request_ || due == 0) return;
    const bool is_of_size = (due & notice::kNamespaceChanged) != 0;
    due_notices_ &= ~(is_of_size ? notice::kNamespaceChanged : notice::kAccessChanged);
    // A notice, its kind, and the log that says more.
    const unsigned event = 2U | (is_of_size ? unsigned{page::kChangedNamespaces} << 16U
                                            : 3U << 8U | unsigned{page::kAccess} << 16U);
    link_->complete(*std::exchange(event_request_, std::nullopt), {.result = event});
}

void Controller::cut_off(std::string_view reason) {
    if (outcome_) outcome_ = fail(Code::failed, "{}", reason);
    end_io();
    link_->close();
}

}  // namespace sheepfold::nvme
