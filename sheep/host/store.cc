#include "host/store.h"

#include "host/disk_folders.h"
#include "host/rocks_table.h"
#include "host/spare_space.h"

namespace sheepfold::host {

Task<Result<std::unique_ptr<KeyValue>>> open_store(EventLoop& loop, StoreDirectory& directory) {
    const bool creating = !directory.complete();
    if (creating) {
        DiskFolders folders(directory.path());
        const std::string path = directory.path();
        const auto files = co_await folders.open(path, 0, true);
        if (!files) co_return pass_on(files);
        co_await (*files)->close();
    }
    TableHost host;
    host.before_write = [path = directory.path()](std::uint64_t bytes) { make_way_for(path, bytes); };
    auto epochs = open_rocks_table(loop, directory.path() / entry::kEpochs,
                                   creating ? IfMissing::create : IfMissing::fail, host);
    if (auto marked = epochs && creating ? directory.mark_complete() : Result<>(); !marked)
        co_return pass_on(marked);
    co_return epochs;
}

}  // namespace sheepfold::host
