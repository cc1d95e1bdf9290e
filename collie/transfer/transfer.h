#pragma once

#include <cstdint>
#include <deque>
#include <functional>

#include "session.h"

/// Streams between the standard streams and the session's open VDI, in constant memory.
namespace sheepfold::collie {

/// A range of a disk, and its bytes unless it reads as zeros.
struct Chunk {
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    Buffer data;

    [[nodiscard]] std::uint64_t end() const { return offset + length; }
};

using ChunkSink = std::function<Result<>(const Chunk&)>;

/// Hands on `chunk` in parts, with its whole blocks of zeros as parts without data.
Result<> split_off_zeros(const Chunk& chunk, const ChunkSink& sink);

/// Keeps some requests in flight and ends them in order. Nothing may both read and write through one.
class Pipeline {
public:
    /// `sink` gets each range once it has been read or is durable, with the data that was read.
    Pipeline(Session& session, ChunkSink sink) : session_(session), sink_(std::move(sink)) {}

    Result<> read(Chunk range);
    /// Puts a range in line for the sink, with no request.
    Result<> skip(const Chunk& range);
    /// Without data, it zeroes the range.
    Result<> write(const Chunk& chunk);
    Result<> drain();

private:
    struct Piece {
        Chunk range;
        wire::CallId call;
        bool reads = false;
        std::uint64_t cost = 0;
    };

    Result<> submit(wire::Method method, const Chunk& chunk);
    Result<> make_room(std::uint64_t cost);
    Result<> end_oldest();
    Result<> zero_where_needed(const Chunk& range);

    Session& session_;
    ChunkSink sink_;
    wire::Client* client_ = nullptr;
    std::deque<Piece> pieces_;
    std::uint64_t cost_in_flight_ = 0;
};

/// Gives the sink, in order, the parts of a range that hold data or, given the id of a snapshot, that may
/// differ from it.
Result<> read_sparsely(Session& session, const Chunk& range, std::uint64_t since, const ChunkSink& sink);

/// Leaves holes if stdout is a regular file.
Result<> copy_to_output(Session& session, std::uint64_t offset, std::uint64_t length);

/// Copies `limit` bytes, or fewer if the input ends, and returns how many. They are durable by then.
Result<std::uint64_t> copy_from_input(Session& session, std::uint64_t offset, std::uint64_t limit);

}  // namespace sheepfold::collie
