#include "host/write_count.h"

#include <fmt/core.h>
#include <rocksdb/write_batch.h>

#include <algorithm>
#include <vector>

#include "sheepfold/base/codec.h"
#include "sheepfold/base/hash.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::host {
namespace {

using rocksdb::Status;

constexpr std::string_view kCountRowPrefix{"\0\0", 2};
constexpr const char* kCountFile = "/WRITES";
/// They take turns, each in a block of its own, so that a torn one leaves the other.
constexpr std::uint64_t kCountSlots = 2;
/// Only a sheep that does not count lets RocksDB make this file, which it then does at every start.
constexpr const char* kUncountedSign = "LOG";

std::string count_row(std::uint64_t number) {
    return Encoder().raw(kCountRowPrefix).put(number).take();
}

std::string count_slot(std::uint64_t writes) {
    return encode_fields(writes, hash_bytes(encode_fields(writes)));
}

}  // namespace

WriteCount::WriteCount(rocksdb::FileSystem& files, std::string folder)
    : files_(files), folder_(std::move(folder)) {}

Status WriteCount::load() {
    if (files_.FileExists(folder_ + kCountFile, {}, nullptr).IsNotFound()) return Status::OK();
    std::string slots;
    if (Status read = ReadFileToString(&files_, folder_ + kCountFile, &slots); !read.ok()) return read;
    if (slots.size() != kCountSlots * kBlockBytes) return Status::OK();
    for (std::uint64_t slot = 0; slot < kCountSlots; ++slot) {
        const std::string_view bytes = std::string_view(slots).substr(slot * kBlockBytes);
        const auto writes = Decoder(bytes).get<std::uint64_t>();
        if (!bytes.starts_with(count_slot(writes))) continue;
        writes_ = std::max(writes_, writes);
        has_file_ = true;
    }
    covers_all_writes_ =
        has_file_ && files_.FileExists(folder_ + "/" + kUncountedSign, {}, nullptr).IsNotFound();
    return Status::OK();
}

Status WriteCount::verify(rocksdb::DB& table) {
    const std::unique_ptr<rocksdb::Iterator> cursor(table.NewIterator({}));
    std::vector<std::uint64_t> rows;
    for (cursor->Seek(kCountRowPrefix); cursor->Valid() && cursor->key().starts_with(kCountRowPrefix);
         cursor->Next()) {
        rows.push_back(
            Decoder(cursor->key().ToStringView().substr(kCountRowPrefix.size())).get<std::uint64_t>());
    }
    if (!cursor->status().ok()) return cursor->status();
    if (!rows.empty() && (rows.size() != 2 || rows.front() != 0)) {
        return Status::Corruption("it has lost writes that others have followed");
    }
    const std::uint64_t found = rows.empty() ? 0 : rows.back();
    if (found < writes_) {
        return Status::Corruption(
            fmt::format("it has only {} of its {} acknowledged writes", found, writes_));
    }
    writes_ = found;
    return Status::OK();
}

Status WriteCount::begin(rocksdb::DB& table) {
    Status status = covers_all_writes_ ? Status::OK() : take_over();
    if (status.ok()) status = files_.NewRandomRWFile(folder_ + kCountFile, {}, &file_, nullptr);
    // A write that was never acknowledged may have survived, and from now on others rely on it.
    rocksdb::WriteBatch nothing;
    if (status.ok()) status = write(table, nothing);
    // The manifest then cannot lose the uncounted writes without losing this one, which it names later.
    if (status.ok() && !covers_all_writes_) status = table.Flush({});
    return status;
}

Status WriteCount::take_over() {
    if (!has_file_) {
        std::string slots = count_slot(writes_);
        slots.resize(kCountSlots * kBlockBytes);
        if (Status made = WriteStringToFile(&files_, slots, folder_ + kCountFile, true); !made.ok())
            return made;
    }
    std::vector<std::string> names;
    Status status = files_.GetChildren(folder_, {}, &names, nullptr);
    for (const std::string& name : names) {
        if (status.ok() && name.starts_with(kUncountedSign))
            status = files_.DeleteFile(folder_ + "/" + name, {}, nullptr);
    }
    std::unique_ptr<rocksdb::FSDirectory> folder;
    if (status.ok()) status = files_.NewDirectory(folder_, {}, &folder, nullptr);
    if (status.ok()) status = folder->Fsync({}, nullptr);
    if (status.ok()) status = folder->Close({}, nullptr);
    return status;
}

Status WriteCount::write(rocksdb::DB& table, rocksdb::WriteBatch& changes) {
    // Row 0 stays, so that the loss of the first writes shows too.
    Status status = writes_ == 0 ? changes.Put(count_row(0), {}) : changes.SingleDelete(count_row(writes_));
    ++writes_;
    if (status.ok()) status = changes.Put(count_row(writes_), {});
    rocksdb::WriteOptions durably;
    durably.sync = true;
    if (status.ok()) status = table.Write(durably, &changes);
    if (status.ok())
        status = file_->Write(writes_ % kCountSlots * kBlockBytes, count_slot(writes_), {}, nullptr);
    if (status.ok()) status = file_->Sync({}, nullptr);
    return status;
}

}  // namespace sheepfold::host
