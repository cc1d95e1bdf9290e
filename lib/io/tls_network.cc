#include "sheepfold/io/tls_network.h"

#include <vector>

#include "sheepfold/async/sync.h"
#include "sheepfold/io/tls_session.h"

namespace sheepfold {
namespace {

class TlsStream final : public Stream {
public:
    enum class Role : std::uint8_t { caller, server };

    TlsStream(std::unique_ptr<Stream> plain, Keychain& keys, Role role)
        : plain_(std::move(plain)),
          key_(keys, *plain_),
          session_(role == Role::caller
                       ? TlsSession(key_.offer())
                       : TlsSession([this](std::string_view name) { return key_.accept(name); })) {}

    Task<Result<std::size_t>> read_some(MutableBytes into) override {
        if (auto open = co_await established(); !open) co_return pass_on(open);
        while (true) {
            auto count = session_.decrypt(into);
            if (!count || *count > 0) co_return count;
            if (auto got = co_await receive(); !got) co_return pass_on(got);
        }
    }

    Task<Result<>> write_all(std::span<const Bytes> pieces) override {
        if (auto open = co_await established(); !open) co_return open;
        std::vector<Bytes> copy(pieces.begin(), pieces.end());
        for (std::span<Bytes> rest = copy; !rest.empty();) {
            const auto left = session_.encrypt(rest);
            if (!left) co_return pass_on(left);
            rest = *left;
            if (auto sent = co_await flush(); !sent) co_return sent;
        }
        co_return {};
    }

    Task<bool> await_end() override { return plain_->await_end(); }

    [[nodiscard]] std::string remote_host() const override { return plain_->remote_host(); }
    [[nodiscard]] std::string client() const override { return key_.client(); }

    void shut_down() override {
        if (std::exchange(stopped_, true)) return;
        // In the middle of a write, this is a cut and must look like one.
        if (writing_ || !handshake_ || !*handshake_) return plain_->shut_down();
        session_.say_goodbye();
        plain_->shut_down_after(session_.take_output());
    }

private:
    /// The reader or the writer, whichever comes first, shakes hands for both.
    Task<Result<>> established() {
        if (!std::exchange(begun_, true)) {
            handshake_ = co_await shake_hands();
            settled_.notify_all();
        }
        while (!handshake_) co_await settled_.wait();
        if ((stopped_ || key_.is_revoked()) && *handshake_)
            co_return fail(Code::closed, "the connection was closed");
        co_return *handshake_;
    }

    Task<Result<>> shake_hands() {
        while (true) {
            const auto done = session_.shake_hands();
            auto sent = co_await flush();
            if (!done) co_return pass_on(done);
            if (!sent || *done) co_return sent;
            if (auto got = co_await receive(); !got) co_return got;
        }
    }

    Task<Result<>> receive() {
        const auto count = co_await plain_->read_some(session_.inbox());
        if (!count) co_return pass_on(count);
        session_.received(*count);
        co_return {};
    }

    Task<Result<>> flush() {
        const Bytes output = session_.take_output();
        writing_ = true;
        auto written = co_await plain_->write_all(std::span(&output, 1));
        writing_ = !written;
        co_return written;
    }

    std::unique_ptr<Stream> plain_;
    Keychain::Use key_;
    TlsSession session_;
    bool begun_ = false;
    bool stopped_ = false;
    /// Stays set after a failure, which may have left half a record.
    bool writing_ = false;
    std::optional<Result<>> handshake_;
    Condition settled_;
};

class TlsListener final : public Listener {
public:
    TlsListener(std::unique_ptr<Listener> plain, Keychain& keys) : plain_(std::move(plain)), keys_(keys) {}

    Task<Result<std::unique_ptr<Stream>>> accept() override {
        auto stream = co_await plain_->accept();
        if (!stream) co_return stream;
        co_return accept_tls(std::move(*stream), keys_);
    }

    void shut_down() override { plain_->shut_down(); }

private:
    std::unique_ptr<Listener> plain_;
    Keychain& keys_;
};

}  // namespace

Task<Result<std::unique_ptr<Listener>>> TlsNetwork::listen(Address address) {
    auto listener = co_await plain_.listen(address);
    if (!listener) co_return listener;
    co_return std::make_unique<TlsListener>(std::move(*listener), keys_);
}

Task<Result<std::unique_ptr<Stream>>> TlsNetwork::connect(Address address) {
    auto stream = co_await plain_.connect(address);
    if (!stream) co_return stream;
    co_return std::make_unique<TlsStream>(std::move(*stream), keys_, TlsStream::Role::caller);
}

std::unique_ptr<Stream> accept_tls(std::unique_ptr<Stream> plain, Keychain& keys) {
    return std::make_unique<TlsStream>(std::move(plain), keys, TlsStream::Role::server);
}

}  // namespace sheepfold
