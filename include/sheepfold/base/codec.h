#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "sheepfold/base/buffer.h"
#include "sheepfold/base/ids.h"

namespace sheepfold {

inline Bytes as_bytes(std::string_view text) {
    return std::as_bytes(std::span(text));
}

inline MutableBytes as_writable_bytes(std::string& text) {
    return std::as_writable_bytes(std::span(text));
}

inline std::string_view as_text(Bytes bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Lays out fixed-width fields one after the other, in network byte order. Encoded ids therefore sort as
/// the ids do.
class Encoder {
public:
    template <typename... Fields>
    Encoder& put(const Fields&... fields) {
        (put_one(fields), ...);
        return *this;
    }
    Encoder& raw(std::string_view bytes) {
        out_.append(bytes);
        return *this;
    }
    void reserve(std::size_t size) { out_.reserve(size); }
    [[nodiscard]] std::string_view view() const { return out_; }
    [[nodiscard]] std::string take() { return std::move(out_); }

private:
    template <std::unsigned_integral T>
    void put_one(T value) {
        if constexpr (std::endian::native == std::endian::little) value = std::byteswap(value);
        out_.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
    template <typename Tag, typename T>
    void put_one(Strong<Tag, T> id) {
        put(id.value);
    }
    void put_one(const Uuid& id) { put(id.high, id.low); }
    void put_one(ShardId shard) { put(shard.packed()); }
    void put_one(const ObjectId& id) { put(id.shard, id.layer, id.index); }
    void put_one(const Version& version) { put(version.epoch, version.sequence); }

    std::string out_;
};

template <typename... Fields>
std::string encode_fields(const Fields&... fields) {
    Encoder out;
    out.reserve((sizeof(Fields) + ...));
    return out.put(fields...).take();
}

/// Reads what an Encoder wrote. Past the end it yields zeros and stops being `ok`, so that a parser checks
/// once, when it is through.
class Decoder {
public:
    explicit Decoder(std::string_view in) : in_(in) {}
    explicit Decoder(Bytes in) : in_(as_text(in)) {}

    template <typename T>
    T get() {
        T value{};
        get_one(value);
        return value;
    }
    template <typename... Fields>
    Decoder& into(Fields&... fields) {
        (get_one(fields), ...);
        return *this;
    }
    std::string_view raw(std::size_t size) {
        if (size > in_.size()) ok_ = false;
        const std::string_view taken = ok_ ? in_.substr(0, size) : std::string_view();
        in_.remove_prefix(ok_ ? size : in_.size());
        return taken;
    }
    [[nodiscard]] std::size_t remaining() const { return in_.size(); }
    [[nodiscard]] bool ok() const { return ok_; }
    /// Everything was there, and nothing is left over.
    [[nodiscard]] bool complete() const { return ok_ && in_.empty(); }

private:
    template <std::unsigned_integral T>
    void get_one(T& value) {
        const std::string_view bytes = raw(sizeof value);
        value = 0;
        if (ok_) std::memcpy(&value, bytes.data(), bytes.size());
        if constexpr (std::endian::native == std::endian::little) value = std::byteswap(value);
    }
    template <typename Tag, typename T>
    void get_one(Strong<Tag, T>& id) {
        into(id.value);
    }
    void get_one(Uuid& id) { into(id.high, id.low); }
    void get_one(ShardId& shard) { shard = ShardId::unpack(get<std::uint32_t>()); }
    void get_one(ObjectId& id) { into(id.shard, id.layer, id.index); }
    void get_one(Version& version) { into(version.epoch, version.sequence); }

    std::string_view in_;
    bool ok_ = true;
};

}  // namespace sheepfold
