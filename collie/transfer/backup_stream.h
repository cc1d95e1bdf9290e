#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "transfer/transfer.h"

/// The stream of `vdi backup`, on stdout and stdin; docs/images.md gives the format.
namespace sheepfold::collie {

struct BackupHeader {
    std::uint64_t size = 0;
    std::uint64_t unix_seconds = 0;
    std::uint64_t identity = 0;
    std::uint64_t base_identity = 0;
    std::string name;
    std::string tag;
    /// The tag of the snapshot that an incremental backup follows; empty in a full one.
    std::string base;
};

class BackupWriter {
public:
    Result<> begin(const BackupHeader& header);
    /// In ascending order, and with at most one object's worth of data.
    Result<> add(const Chunk& chunk);
    Result<> end();

private:
    Result<> put(std::uint8_t kind, std::uint64_t offset, std::uint64_t length, Bytes payload);

    std::uint64_t checksum_ = 0;
};

/// Hands on only what has passed its checksum.
class BackupReader {
public:
    Result<BackupHeader> begin();
    /// None once the stream has ended where it should.
    Result<std::optional<Chunk>> next();

private:
    struct Record {
        std::uint8_t kind = 0;
        Chunk chunk;
    };

    Result<Record> take_record();
    /// Reads that many bytes and the checksum that follows them.
    Result<Buffer> take_checked(std::size_t bytes);
    [[nodiscard]] std::unexpected<Error> damaged() const;

    std::uint64_t checksum_ = 0;
    std::uint64_t bytes_read_ = 0;
    std::uint64_t size_ = 0;
    std::uint64_t position_ = 0;
};

}  // namespace sheepfold::collie
