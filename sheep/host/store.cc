#include "host/store.h"

#include "host/rocks_table.h"
#include "host/spare_space.h"
#include "sheepfold/io/uring_file.h"

namespace sheepfold::host {

Task<Result<Store>> open_store(EventLoop& loop, StoreDirectory& directory) {
    const bool creating = !directory.complete();
    const IfMissing if_missing = creating ? IfMissing::create : IfMissing::fail;

    auto journal = co_await open_direct_file(loop, directory.path() / entry::kJournal);
    if (!journal) co_return pass_on(journal);
    auto data = co_await open_direct_file(loop, directory.path() / entry::kData);
    if (!data) co_return pass_on(data);
    TableHost host;
    host.before_write = [path = directory.path()](std::uint64_t bytes) { make_way_for(path, bytes); };
    auto epochs = open_rocks_table(loop, directory.path() / entry::kEpochs, if_missing, host);
    if (!epochs) co_return pass_on(epochs);
    auto index = open_rocks_table(loop, directory.path() / entry::kIndex, if_missing, host);
    if (!index) co_return pass_on(index);

    if (creating) {
        for (File* file : {journal->get(), data->get()}) {
            if (auto synced = co_await file->sync(); !synced) co_return pass_on(synced);
        }
        if (auto marked = directory.mark_complete(); !marked) co_return pass_on(marked);
    }
    Store store{std::move(*journal), std::move(*data), std::move(*epochs), std::move(*index)};
    co_return store;
}

}  // namespace sheepfold::host
