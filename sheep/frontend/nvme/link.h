#pragma once

#include <map>
#include <memory>

#include "frontend/nvme/protocol.h"
#include "sheepfold/io/channel.h"

namespace sheepfold::nvme {

/// The PDUs of one TCP connection, which carries one queue. It never stops reading, so the end of the
/// connection is seen at once. A PDU that breaks the rules gives Code::invalid, and the host is told why.
class Link {
public:
    explicit Link(std::unique_ptr<Stream> stream) : channel_(std::make_shared<Channel>(std::move(stream))) {}

    /// Agrees on digests and alignment.
    Task<Result<>> open();
    /// As Connect has given them.
    void set_queue(std::uint16_t id, std::uint16_t entries);

    /// The next command. Data that comes before it goes to those who wait in `fetch`.
    Task<Result<Command>> receive();
    /// Asks for the data of a command. Code::corrupt if a digest does not match, and Code::closed if the host
    /// does not send it in time.
    Task<Result<Buffer>> fetch(const Command& command);
    void complete(std::uint16_t command, Completion completion);

    void close();
    /// Gives what has been sent a moment to leave, closes, and ends when nothing is under way.
    Task<> end();
    [[nodiscard]] Channel& channel() const { return *channel_; }

private:
    struct Transfer {
        std::uint16_t command = 0;
        Buffer data;
        std::uint32_t received = 0;
        bool is_damaged = false;
        Condition progress;
    };
    /// Why a connection is ended.
    enum class Fault : std::uint8_t {
        field = 1,
        sequence = 2,
        digest = 3,
        range = 4,
        limit = 5,
        unsupported = 6
    };

    /// Reads a header and its padding. Yields how much data follows.
    Task<Result<std::uint32_t>> read_header();
    /// False if the digest does not match.
    Task<Result<bool>> read_data(MutableBytes into);
    Task<Result<>> receive_transfer(std::uint32_t length);
    void send(std::uint8_t type, Structure& header, Buffer data = {});
    std::unexpected<Error> refuse(Fault fault, std::uint32_t offset, std::string_view reason);

    template <std::unsigned_integral T>
    [[nodiscard]] T header_field(std::size_t offset) const {
        return field<T>(header_, offset);
    }

    std::shared_ptr<Channel> channel_;
    bool has_header_digests_ = false;
    bool has_data_digests_ = false;
    std::size_t host_alignment_ = 4;
    std::uint16_t queue_ = 0;
    std::uint16_t entries_ = 1;
    std::uint64_t commands_received_ = 0;
    /// Of the PDU that is being read.
    std::string header_;
    std::map<std::uint16_t, std::shared_ptr<Transfer>> transfers_;
    std::uint16_t next_tag_ = 0;
};

}  // namespace sheepfold::nvme
