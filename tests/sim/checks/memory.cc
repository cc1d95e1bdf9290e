#include "sim/checks/memory.h"

namespace sheepfold::sim {

Result<> check_memory(const Cluster& cluster, Load load) {
    const std::size_t nodes = cluster.machines.size();
    std::size_t threads = 0;
    for (const Machine& machine : cluster.machines) threads += machine.host.threads() - 1;
    for (const Machine& machine : cluster.machines) {
        // Each data thread has two links to each peer, with one task at this end and two at the other.
        const std::size_t own_threads = machine.host.threads() - 1;
        const std::size_t parts = machine.folders().all().size() + own_threads;
        const std::size_t at_rest = 16 + 8 * nodes + 8 * parts + 2 * own_threads * nodes + 4 * threads;
        const std::size_t most_tasks = at_rest + (load == Load::none ? 0 : 72 + 16 * nodes + 16 * parts);
        if (const std::size_t tasks = machine.host.tasks(); tasks > most_tasks)
            return fail(Code::failed, "{} runs {} tasks, past the bound of {}", machine.host.name(), tasks,
                        most_tasks);
    }
    // At rest, only connections have any.
    const std::size_t most_bytes =
        nodes * std::max(nodes, threads) * kMiB + (load == Load::none ? 0 : nodes * 32 * kMiB);
    if (const std::size_t bytes = Buffer::bytes_in_use(); bytes > most_bytes)
        return fail(Code::failed, "buffers hold {} bytes, past the bound of {}", bytes, most_bytes);
    return {};
}

}  // namespace sheepfold::sim
