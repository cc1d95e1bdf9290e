#include "repository/seal.h"

#include <gnutls/crypto.h>
#include <zstd.h>

#include <memory>

#include "sheepfold/base/codec.h"
#include "sheepfold/base/hash.h"
#include "sheepfold/base/invariant.h"

namespace sheepfold::repository {
namespace {

/// Higher ones would keep a save from going as fast as a disk.
constexpr int kCompressionLevel = 1;
constexpr std::size_t kChecksumBytes = 8;
constexpr std::size_t kNonceBytes = 12;
constexpr std::size_t kTagBytes = 16;

std::string words_for(const Seal::Place& place) {
    return fmt::format("{}@{}", place.file, place.offset);
}

std::string checksum_of(const Seal::Place& place, Bytes frame) {
    return encode_fields(hash_bytes(as_text(frame), hash_bytes(words_for(place))));
}

using Cipher = std::unique_ptr<api_aead_cipher_hd_st, decltype(&gnutls_aead_cipher_deinit)>;

/// Each place has a key of its own, so no key ever comes near the limits of random nonces.
Cipher cipher_for(const Key& key, const Seal::Place& place) {
    std::string bytes(key.derive("repository " + words_for(place)).bytes());
    const gnutls_datum_t datum{reinterpret_cast<unsigned char*>(bytes.data()),
                               static_cast<unsigned>(bytes.size())};
    gnutls_aead_cipher_hd_t cipher = nullptr;
    const int error = gnutls_aead_cipher_init(&cipher, GNUTLS_CIPHER_AES_256_GCM, &datum);
    INVARIANT(error == 0);
    return {cipher, gnutls_aead_cipher_deinit};
}

}  // namespace

std::size_t Seal::bound(std::size_t plain) {
    return ZSTD_compressBound(plain) + kNonceBytes + kTagBytes;
}

Buffer Seal::close(const Place& place, Bytes plain) const {
    static thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> compressor(
        ZSTD_createCCtx(), ZSTD_freeCCtx);
    const Buffer record(bound(plain.size()));
    const std::size_t size =
        ZSTD_compressCCtx(compressor.get(), record.data(), ZSTD_compressBound(plain.size()), plain.data(),
                          plain.size(), kCompressionLevel);
    INVARIANT(ZSTD_isError(size) == 0);
    const MutableBytes trailer = record.bytes().subspan(size);
    if (!key_) {
        copy_bytes(as_bytes(checksum_of(place, record.bytes().first(size))), trailer);
        return record.slice(0, size + kChecksumBytes);
    }
    const giovec_t frame{.iov_base = record.data(), .iov_len = size};
    std::size_t tag_bytes = kTagBytes;
    const bool sealed =
        gnutls_rnd(GNUTLS_RND_NONCE, trailer.data(), kNonceBytes) == 0 &&
        gnutls_aead_cipher_encryptv2(cipher_for(*key_, place).get(), trailer.data(), kNonceBytes, nullptr, 0,
                                     &frame, 1, &trailer[kNonceBytes], &tag_bytes) == 0;
    INVARIANT(sealed && tag_bytes == kTagBytes);
    return record.slice(0, size + kNonceBytes + kTagBytes);
}

Result<Buffer> Seal::open(const Place& place, std::string record, std::size_t most) const {
    const auto damaged = [&place] { return fail(Code::corrupt, "{} is damaged", place.file); };
    const std::size_t trailer_bytes = key_ ? kNonceBytes + kTagBytes : kChecksumBytes;
    if (record.size() <= trailer_bytes) return damaged();
    const MutableBytes frame = as_writable_bytes(record).first(record.size() - trailer_bytes);
    const MutableBytes trailer = as_writable_bytes(record).last(trailer_bytes);
    if (key_) {
        const giovec_t whole{.iov_base = frame.data(), .iov_len = frame.size()};
        if (gnutls_aead_cipher_decryptv2(cipher_for(*key_, place).get(), trailer.data(), kNonceBytes, nullptr,
                                         0, &whole, 1, &trailer[kNonceBytes], kTagBytes) != 0)
            return damaged();
    } else if (checksum_of(place, frame) != as_text(trailer)) {
        return damaged();
    }
    // An unknown size and an error are both huge numbers.
    const std::uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
    if (size > most) return damaged();
    Buffer plain(size);
    if (ZSTD_decompress(plain.data(), plain.size(), frame.data(), frame.size()) != size) return damaged();
    return plain;
}

}  // namespace sheepfold::repository
