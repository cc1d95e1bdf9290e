#include "sim/checks/memory.h"

namespace sheepfold::sim {

Result<> check_memory(const Cluster& cluster, Load load) {
    const std::size_t nodes = cluster.machines.size();
    const std::size_t most_tasks = load == Load::none ? 24 + 8 * nodes : 96 + 24 * nodes;
    for (const Machine& machine : cluster.machines) {
        if (const std::size_t tasks = machine.host.tasks(); tasks > most_tasks)
            return fail(Code::failed, "{} runs {} tasks, past the bound of {}", machine.host.name(), tasks,
                        most_tasks);
    }
    // At rest, only connections have any.
    const std::size_t most_bytes = nodes * nodes * kMiB + (load == Load::none ? 0 : nodes * 32 * kMiB);
    if (const std::size_t bytes = Buffer::bytes_in_use(); bytes > most_bytes)
        return fail(Code::failed, "buffers hold {} bytes, past the bound of {}", bytes, most_bytes);
    return {};
}

}  // namespace sheepfold::sim
