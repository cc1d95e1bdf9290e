#include "sim/cluster/client.h"

namespace sheepfold::sim {
namespace {

using VolumePointer = std::shared_ptr<volume::Volume>;

Task<Result<std::weak_ptr<volume::Volume>>> open_volume(Machine& machine, std::string vdi) {
    while (true) {
        auto opened = co_await machine.volumes().open(vdi);
        if (!opened && opened.error().code == Code::unavailable) continue;
        if (!opened) co_return pass_on(opened);
        const VolumePointer volume = std::move(*opened);
        volume->on_revoked([] {});
        machine.keep(volume);
        co_return volume;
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
    const auto volume = machine.host.finish(open_volume(machine, vdi), patience)
                            .value_or(fail(Code::unavailable, "{} does not serve", machine.host.name()));
    if (!volume) return pass_on(volume);
    return Client(machine, *volume);
}

Pending<> Client::begin_write(Blocks blocks, Stamp stamp) {
    machine_->host.world().trace("a client of {} writes {} to block {}", machine_->host.name(), stamp,
                                 blocks.first);
    return machine_->host.begin(write_blocks(volume_.lock(), blocks, stamp));
}

Pending<Stamp> Client::begin_read(Blocks blocks) {
    machine_->host.world().trace("a client of {} reads block {}", machine_->host.name(), blocks.first);
    return machine_->host.begin(read_blocks(volume_.lock(), blocks));
}

}  // namespace sheepfold::sim
