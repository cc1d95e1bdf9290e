#pragma once

#include "admin.pb.h"
#include "session.h"
#include "sheepfold/cluster/storage.h"

/// How a VDI is kept: its copies or its code, and its classes of disk.
namespace sheepfold::collie {

inline constexpr Parameter kVdiCopies{Parameter::Kind::option, "-c,--copies",
                                      "Copies of each object, or an erasure code such as 4:2", "COPIES"};
inline constexpr Parameter kClass{Parameter::Kind::option, "--class",
                                  "Keep it on the disks of this class, or on any", "CLASS"};
inline constexpr Parameter kWriteClass{Parameter::Kind::option, "--write-class",
                                       "With a code: keep what is not encoded yet on this class", "CLASS"};

struct StorageOptions {
    /// 0 if it was not given, or is a code.
    unsigned copies = 0;
    StorageWish wish;

    static Result<StorageOptions> parse(const Arguments& arguments,
                                        const Parameter& copies_option = kVdiCopies);
    /// Also fails if the cluster is too old for them. The first release would ignore them without a word.
    static Result<StorageOptions> parse_for(Session& session, const Arguments& arguments,
                                            bool copies_are_new = false);

    /// What they leave out is as in something that has those copies and that storage.
    template <typename Storage>
    [[nodiscard]] StorageOptions or_else(unsigned its_copies, const Storage& its) const {
        StorageOptions all = *this;
        if (copies == 0 && !wish.has_code()) {
            all.copies = its_copies;
            all.wish.data = its.data();
            all.wish.parity = its.parity();
        }
        if (wish.disk_class) return all;
        all.wish.disk_class = its.disk_class();
        if (all.wish.has_code() && !wish.write_class) all.wish.write_class = its.write_class();
        return all;
    }

    [[nodiscard]] bool empty() const { return copies == 0 && wish.empty(); }
    template <typename Request>
    void put(Request& request) const {
        request.set_copies(copies);
        if (!wish.empty()) wish.put(*request.mutable_storage());
    }
};

/// Adds `code`, `class` and `write_class`.
Json with_storage(Json json, const admin::pb::Storage& storage);
/// Such as "coded 4:2, on hdd"; empty for plain copies on any disks.
std::string storage_note(const admin::pb::Storage& storage);

Command alter_copy_command();
Command encode_command();

}  // namespace sheepfold::collie
