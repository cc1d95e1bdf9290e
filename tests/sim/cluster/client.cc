#include "sim/cluster/client.h"

namespace sheepfold::sim {
namespace {

using VolumePointer = std::shared_ptr<volume::Volume>;

Task<Result<volume::VolumeInfo>> find_volume(Machine& machine, std::string vdi) {
    while (true) {
        auto found = co_await machine.volumes().find(vdi, "");
        if (found || found.error().code != Code::unavailable) co_return found;
    }
}

Task<Result<>> write_blocks(VolumePointer volume, Blocks blocks, Stamp stamp) {
    if (!volume) co_return fail(Code::closed, "the gateway has ended");
    if (stamp == 0) co_return co_await volume->zero(blocks.first * kBlockBytes, blocks.count * kBlockBytes);
    co_return co_await volume->write(blocks.first * kBlockBytes, stamped(stamp, blocks.count));
}

Task<Result<Stamp>> read_blocks(VolumePointer volume, Blocks blocks) {
    if (!volume) co_return fail(Code::closed, "the gateway has ended");
    const auto data = co_await volume->read(blocks.first * kBlockBytes, blocks.count * kBlockBytes);
    if (!data) co_return pass_on(data);
    if (const auto stamp = stamp_of(data->bytes())) co_return *stamp;
    co_return fail(Code::failed, "the blocks are not all from one write");
}

}  // namespace

Result<Client> Client::open(Machine& machine, const std::string& vdi, Duration patience) {
    if (!machine.host.world().run_until([&] { return machine.started(); }, patience)) {
        return fail(Code::unavailable, "{} does not start", machine.host.name());
    }
    const auto info = machine.host.finish(find_volume(machine, vdi), patience)
                          .value_or(fail(Code::unavailable, "{} does not serve", machine.host.name()));
    if (!info) return pass_on(info);
    Client client(machine, *info->thread);
    const auto attach = [&] {
        const VolumePointer volume = machine.volumes().open(*info);
        volume->on_revoked([] {});
        machine.keep(volume);
        client.volume_ = volume;
    };
    machine.host.execute(attach, info->thread);
    return client;
}

Pending<> Client::begin_write(Blocks blocks, Stamp stamp) {
    machine_->host.world().trace("a client of {} writes {} to block {}", machine_->host.name(), stamp,
                                 blocks.first);
    return machine_->host.begin(write_blocks(volume_.lock(), blocks, stamp),
                                volume_.expired() ? nullptr : thread_);
}

Pending<Stamp> Client::begin_read(Blocks blocks) {
    machine_->host.world().trace("a client of {} reads block {}", machine_->host.name(), blocks.first);
    return machine_->host.begin(read_blocks(volume_.lock(), blocks), volume_.expired() ? nullptr : thread_);
}

}  // namespace sheepfold::sim
