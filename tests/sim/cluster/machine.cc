#include "sim/cluster/machine.h"

#include "sheepfold/base/invariant.h"

namespace sheepfold::sim {

struct Machine::Process {
    std::unique_ptr<Listener> listener;
    std::unique_ptr<group::Group> group;
    std::unique_ptr<Node> node;
    std::vector<std::shared_ptr<void>> kept;
    bool started = false;
};

Machine::Machine(World& world, Fabric& fabric, GroupService& groups, std::string name, NodeConfig node_config)
    : config(std::move(node_config)),
      host(world, std::move(name)),
      fabric_(fabric),
      groups_(groups),
      network_(fabric, host),
      folders_(std::make_unique<SimFolders>(world)) {
    config.directory = SimFolders::kDirectory;
}

Machine::~Machine() {
    host.end_tasks([this] { process_.reset(); });
}

void Machine::start() {
    INVARIANT(!running());
    host.world().trace("{} starts", host.name());
    fabric_.power_on(host);
    exit_.reset();
    for (disks::NamedDisk& named : config.disks) {
        const auto mount = folders_->mounts.find(named.path);
        named.disk_class.reset();
        if (mount != folders_->mounts.end()) named.disk_class = mount->second->disk_class;
    }
    process_ = std::make_unique<Process>();
    host.start(live());
}

Task<> Machine::live() {
    Process& process = *process_;
    auto listener = co_await network_.listen(config.address);
    process.listener = std::move(listener).value();
    process.group = groups_.driver(host);
    process.node = make_node({.network = network_,
                              .listener = *process.listener,
                              .random = host.world().dice(),
                              .group = *process.group,
                              .epochs = disk().epochs,
                              .folders = *folders_,
                              .start_thread = [this] { return &host.start_thread(); }},
                             config);
    Result<> outcome = co_await process.node->start();
    process.started = outcome.has_value();
    if (outcome) outcome = co_await process.node->stopped();

    host.world().trace("exits: {}", outcome ? "cleanly" : outcome.error().message);
    process.started = false;
    exit_ = outcome;
    host.world().after(0s, [this] {
        if (exit_) crash();
    });
}

void Machine::crash(Crash how) {
    if (!running() && how == Crash::kill) return;
    if (!exit_) host.world().trace("{} {}", host.name(), how == Crash::kill ? "is killed" : "loses power");
    if (how == Crash::power_cut) fabric_.power_off(host);
    host.end_tasks([this] { process_.reset(); });
    for (const auto& disk : folders_->all()) disk->suffer(how);
}

void Machine::terminate() {
    if (!started()) return crash();
    host.world().trace("{} is told to leave", host.name());
    host.resume();
    host.execute([this] { process_->node->leave(); });
}

void Machine::wipe() {
    INVARIANT(!running());
    host.world().trace("{} gets empty disks", host.name());
    folders_ = std::make_unique<SimFolders>(host.world());
    for (const disks::NamedDisk& disk : config.disks) folders_->add(disk.path);
    for (std::size_t i = 0; i < classes.size(); ++i) folders_->all().at(1 + i)->disk_class = classes[i];
}

Disk& Machine::add_disk(std::uint64_t size, const std::string& disk_class) {
    config.disks.push_back({.path = fmt::format("/d{}", config.disks.size()), .size = size});
    Disk& disk = folders_->add(config.disks.back().path);
    disk.disk_class = disk_class;
    return disk;
}

bool Machine::started() const {
    return running() && process_->started;
}

volume::Volumes& Machine::volumes() const {
    INVARIANT(running());
    return process_->node->volumes();
}

api::Context& Machine::management() const {
    INVARIANT(started());
    return process_->node->management();
}

void Machine::keep(std::shared_ptr<void> thing) {
    process_->kept.push_back(std::move(thing));
}

}  // namespace sheepfold::sim
