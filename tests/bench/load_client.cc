// Usage: load_client nbd|nvme PORT EXPORT|NQN read|write BYTES DEPTH SECONDS DISK_BYTES
// One client for both front ends, so that their rates compare. It prints the requests a second.

#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <random>

#include "frontend/nvme/protocol.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/invariant.h"
#include "sheepfold/io/descriptor.h"

namespace sheepfold {
namespace {

using nvme::field;
using nvme::Structure;

class Connection {
public:
    explicit Connection(std::uint16_t port) {
        const sockaddr_in address{
            .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
        const int on = 1;
        setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
        const int error = connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
        INVARIANT(error == 0);
    }

    void send(std::string_view head, std::string_view data = {}) {
        const std::array parts{iovec{const_cast<char*>(head.data()), head.size()},
                               iovec{const_cast<char*>(data.data()), data.size()}};
        const ssize_t sent = writev(socket_.get(), parts.data(), parts.size());
        INVARIANT(std::cmp_equal(sent, head.size() + data.size()));
    }

    /// Valid until the next call.
    std::string_view receive(std::size_t size) {
        if (begin_ == end_) begin_ = end_ = 0;
        if (begin_ + size > inbox_.size()) {
            std::memmove(inbox_.data(), &inbox_[begin_], end_ - begin_);
            end_ -= std::exchange(begin_, 0);
        }
        while (end_ - begin_ < size) {
            const ssize_t got =
                recv(socket_.get(), &inbox_[end_],
                     std::min(inbox_.size() - end_, std::max(size - (end_ - begin_), kReadAhead)), 0);
            INVARIANT(got > 0);
            end_ += got;
        }
        return {&inbox_[std::exchange(begin_, begin_ + size)], size};
    }

private:
    static constexpr std::size_t kReadAhead = 64 * kKiB;

    Descriptor socket_{socket(AF_INET, SOCK_STREAM, 0)};
    std::string inbox_ = std::string(4 * kMiB, '\0');
    std::size_t begin_ = 0;
    std::size_t end_ = 0;
};

struct Load {
    std::uint16_t port = 0;
    std::string name;
    bool writes = false;
    /// What each write carries, and as long as each read.
    std::string data;
};

class NbdClient {
public:
    explicit NbdClient(Load load) : load_(std::move(load)), server_(load_.port) {
        server_.receive(18);
        server_.send(
            encode_fields(3U) + "IHAVEOPT" + encode_fields(1U, static_cast<std::uint32_t>(load_.name.size())),
            load_.name);
        server_.receive(10);
    }

    void submit(std::uint16_t id, std::uint64_t offset) {
        server_.send(encode_fields(0x25609513U, load_.writes ? 1U : 0U, std::uint64_t{id}, offset,
                                   static_cast<std::uint32_t>(load_.data.size())),
                     load_.writes ? std::string_view(load_.data) : "");
    }

    std::uint16_t reap() {
        std::uint32_t error = 0;
        std::uint64_t id = 0;
        Decoder(server_.receive(16).substr(4)).into(error, id);
        INVARIANT(error == 0);
        if (!load_.writes) server_.receive(load_.data.size());
        return static_cast<std::uint16_t>(id);
    }

private:
    Load load_;
    Connection server_;
};

class NvmeClient {
public:
    explicit NvmeClient(Load load) : load_(std::move(load)), admin_(load_.port), io_(load_.port) {
        const std::uint16_t controller = join(admin_, 0, 0xffff);
        admin_.send(capsule(0, 0).set(8, 1, nvme::opcode::kFabrics).set(52, 4, 0x14).set(56, 4, 1).view());
        admin_.receive(24);
        join(io_, 1, controller);
    }

    void submit(std::uint16_t id, std::uint64_t offset) {
        const std::size_t size = load_.data.size();
        const bool comes_along = load_.writes && size <= nvme::kMaxCapsuleDataBytes;
        Structure command = capsule(id, comes_along ? size : 0);
        command.set(8, 1, load_.writes ? nvme::opcode::kWrite : nvme::opcode::kRead)
            .set(12, 4, nvme::kNamespace)
            .set(40, 4, size);
        command.set(48, 8, offset / nvme::kSectorBytes).set(56, 2, size / nvme::kSectorBytes - 1);
        io_.send(command.view(), comes_along ? std::string_view(load_.data) : "");
    }

    std::uint16_t reap() {
        while (true) {
            const std::string header(io_.receive(24));
            if (header[0] == kResponse) {
                INVARIANT(field<std::uint16_t>(header, 22) == 0);
                return field<std::uint16_t>(header, 20);
            }
            if (load_.writes) {
                Structure data(24);
                data.set_bytes(0, header).set(0, 1, kHostData).set(1, 1, 4).set(3, 1, 24);
                io_.send(data.set(4, 4, 24 + load_.data.size()).view(), load_.data);
            } else {
                io_.receive(load_.data.size());
            }
        }
    }

private:
    static constexpr char kResponse = 5;
    static constexpr char kHostData = 6;

    static Structure capsule(std::uint16_t id, std::size_t data_bytes) {
        Structure pdu(72);
        pdu.set(0, 1, 4).set(2, 1, 72).set(3, 1, data_bytes > 0 ? 72 : 0).set(4, 4, 72 + data_bytes);
        pdu.set(10, 2, id).set(40, 4, data_bytes).set(47, 1, data_bytes > 0 ? 0x01 : 0x5a);
        return pdu;
    }

    std::uint16_t join(Connection& queue, std::uint16_t id, std::uint16_t controller) const {
        queue.send(Structure(128).set(2, 1, 128).set(4, 4, 128).view());
        queue.receive(128);
        Structure data(1024);
        data.set(16, 2, controller)
            .set_bytes(256, load_.name)
            .set_bytes(512, "nqn.2026-01.org.sheepfold:bench");
        Structure command = capsule(0, 1024);
        command.set(8, 1, nvme::opcode::kFabrics).set(12, 1, nvme::fabrics::kConnect).set(50, 2, id);
        queue.send(command.set(52, 2, nvme::kMaxQueueEntries - 1).view(), data.view());
        const std::string_view response = queue.receive(24);
        INVARIANT(field<std::uint16_t>(response, 22) == 0);
        return field<std::uint16_t>(response, 8);
    }

    Load load_;
    Connection admin_;
    Connection io_;
};

template <typename Client>
double measure(const Load& load, unsigned depth, std::chrono::seconds time, std::uint64_t disk_bytes) {
    Client client(load);
    std::mt19937_64 random(std::random_device{}());
    const auto anywhere = [&] { return random() % (disk_bytes / load.data.size()) * load.data.size(); };
    for (unsigned id = 0; id < depth; ++id) client.submit(static_cast<std::uint16_t>(id), anywhere());
    std::uint64_t done = 0;
    for (const auto end = std::chrono::steady_clock::now() + time; std::chrono::steady_clock::now() < end;
         ++done)
        client.submit(client.reap(), anywhere());
    for (unsigned left = depth; left > 0; --left) client.reap();
    return static_cast<double>(done) / static_cast<double>(time.count());
}

}  // namespace
}  // namespace sheepfold

int main(int argc, char** argv) {
    using namespace sheepfold;
    const std::vector<std::string> words(argv + 1, argv + argc);
    INVARIANT(words.size() == 8);
    const Load load{.port = static_cast<std::uint16_t>(std::stoul(words[1])),
                    .name = words[2],
                    .writes = words[3] == "write",
                    .data = std::string(std::stoul(words[4]), 'x')};
    const auto run = words[0] == "nbd" ? measure<NbdClient> : measure<NvmeClient>;
    fmt::print("{}\n", run(load, std::stoi(words[5]), std::chrono::seconds(std::stoi(words[6])),
                           std::stoull(words[7])));
}
