#pragma once

#include <cstdint>

#include "sheepfold/async/list.h"
#include "sheepfold/io/channel.h"
#include "volume/volume.h"

namespace sheepfold::nbd {

/// The one connection that serves a client's block device. It lives on the thread of its VDI.
///
/// Making one closes the device's earlier connection before a request of the new one is read. Writes that
/// have not reached a holder then never will, and the VDI's range locks put the others before their repeats.
class Fence : public ListLink {
public:
    using Table = IntrusiveList<Fence>;

    Fence(Table& table, std::uint64_t token, const volume::VolumeInfo& info, Channel& channel,
          volume::Volume& volume)
        : token_(token), info_(info), channel_(channel), volume_(volume) {
        for (Fence& earlier : table) {
            if (earlier.token_ != token || earlier.info_.id != info.id || earlier.info_.client != info.client)
                continue;
            earlier.channel_.close();
            earlier.volume_.close();
        }
        table.push_back(*this);
    }

private:
    std::uint64_t token_;
    const volume::VolumeInfo& info_;
    Channel& channel_;
    volume::Volume& volume_;
};

}  // namespace sheepfold::nbd
