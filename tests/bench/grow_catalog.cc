// Adds entries to the catalog of a stopped sheep: grow_catalog DIRECTORY ENTRIES. Done to all sheep of a
// cluster that was shut down, it leaves what hours of commands would.
#include "control/membership/storage.h"
#include "host/rocks_table.h"
#include "host/store_directory.h"
#include "sim/big_catalog.h"

namespace sheepfold {
namespace {

constexpr std::size_t kEntriesAtOnce = 31'000;

Task<> grow(KeyValue& table, std::size_t entries) {
    catalog::Archive::Contents stored = (co_await membership::load(table)).value().catalog;
    for (std::size_t done = 0; done < entries; done += kEntriesAtOnce) {
        const auto larger = std::make_shared<catalog::Catalog>(*stored.held);
        sim::grow(*larger, std::min(kEntriesAtOnce, entries - done), done);
        ++larger->position.sequence;
        stored.held = larger;
        Batch rows = stored.archive.replace(larger, larger->level);
        const Result<> written = co_await table.write(std::move(rows));
        INVARIANT(written.has_value());
    }
}

}  // namespace
}  // namespace sheepfold

int main(int count, char** arguments) {
    using namespace sheepfold;
    INVARIANT(count == 3);
    const auto loop = EventLoop::create().value();
    const auto table = host::open_rocks_table(
        *loop, std::filesystem::path(arguments[1]) / host::entry::kEpochs, host::IfMissing::fail);
    loop->run(grow(*table.value(), std::stoul(arguments[2])));
}
