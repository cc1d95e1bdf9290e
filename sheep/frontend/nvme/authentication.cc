#include "frontend/nvme/authentication.h"

#include "sheepfold/base/codec.h"
#include "sheepfold/io/nvme_names.h"

namespace sheepfold::nvme {
namespace {

namespace chap {
constexpr std::uint8_t kSecurityProtocol = 0xe9;
constexpr std::uint8_t kCommon = 0;
constexpr std::uint8_t kOwn = 1;

constexpr std::uint8_t kNegotiate = 0;
constexpr std::uint8_t kChallenge = 1;
constexpr std::uint8_t kReply = 2;
constexpr std::uint8_t kSuccess = 3;
constexpr std::uint8_t kConfirmation = 4;
constexpr std::uint8_t kHostFailure = 0xf0;
constexpr std::uint8_t kFailure = 0xf1;

constexpr char kSha256 = 1;
constexpr char kNoGroup = 0;
constexpr std::size_t kHeaderBytes = 16;
constexpr std::size_t kHashBytes = 32;
}  // namespace chap

}  // namespace

Completion Authentication::handle(const Command& command) {
    if (command.at<std::uint8_t>(43) != chap::kSecurityProtocol) return {.status = Status::invalid_field};
    const std::uint32_t length = command.dword(11);
    if (const Status fits = command.check_transfer(length); fits != Status::success) return {.status = fits};
    if (command.is_fabrics(fabrics::kAuthenticationSend)) {
        if (command.data.empty()) return {.status = Status::invalid_descriptor};
        take(as_text(command.data.bytes()));
        return {};
    }
    if (!answer_) return {.status = Status::out_of_sequence};
    if (length < answer_->size() || length > kMaxCapsuleDataBytes) return {.status = Status::invalid_field};
    std::string answer = *std::exchange(answer_, std::nullopt);
    answer.resize(length);
    return {.data = Buffer::copy_of(as_bytes(answer))};
}

void Authentication::take(std::string_view message) {
    const auto is = [&](std::uint8_t type, std::uint8_t id) {
        return field<std::uint8_t>(message, 0) == type && field<std::uint8_t>(message, 1) == id;
    };
    const bool goes_on = field<std::uint16_t>(message, 4) == transaction_ && !answer_;
    if (step_ == Step::failed || is(chap::kCommon, chap::kHostFailure)) {
        step_ = Step::failed;
        answer_.reset();
    } else if (is(chap::kCommon, chap::kNegotiate)) {
        negotiate(message);
    } else if (goes_on && step_ == Step::reply && is(chap::kOwn, chap::kReply)) {
        check_reply(message);
    } else if (goes_on && step_ == Step::confirmation && is(chap::kOwn, chap::kConfirmation)) {
        step_ = Step::succeeded;
    } else {
        refuse(Failure::message);
    }
}

void Authentication::negotiate(std::string_view message) {
    constexpr std::size_t kOfferBytes = 64;
    constexpr std::size_t kMostChoices = 30;
    transaction_ = field<std::uint16_t>(message, 4);
    if (field<std::uint8_t>(message, 6) != 0) return refuse(Failure::channel);
    const std::size_t offers = field<std::uint8_t>(message, 7);
    if (message.size() < 8 + offers * kOfferBytes) return refuse(Failure::payload);
    std::string_view offer;
    for (std::size_t i = 0; i < offers; ++i) {
        if (message[8 + i * kOfferBytes] == chap::kOwn)
            offer = message.substr(8 + i * kOfferBytes, kOfferBytes);
    }
    if (offer.empty()) return refuse(Failure::protocol);
    if (!offer.substr(4, kMostChoices).substr(0, field<std::uint8_t>(offer, 2)).contains(chap::kSha256))
        return refuse(Failure::hash);
    if (!offer.substr(4 + kMostChoices).substr(0, field<std::uint8_t>(offer, 3)).contains(chap::kNoGroup))
        return refuse(Failure::group);

    challenge_.clear();
    while (challenge_.size() < chap::kHashBytes) challenge_ += encode_fields(random_.next());
    sequence_ = static_cast<std::uint32_t>(random_.next()) | 1U;
    Structure answer = begin_message(chap::kOwn, chap::kChallenge, chap::kHeaderBytes + chap::kHashBytes);
    answer.set(6, 1, chap::kHashBytes).set(8, 1, chap::kSha256).set(12, 4, sequence_);
    answer_ = answer.set_bytes(chap::kHeaderBytes, challenge_).take();
    step_ = Step::reply;
}

void Authentication::check_reply(std::string_view message) {
    if (message.size() < chap::kHeaderBytes + 2 * chap::kHashBytes ||
        field<std::uint8_t>(message, 6) != chap::kHashBytes)
        return refuse(Failure::payload);
    const std::string_view proof = message.substr(chap::kHeaderBytes, chap::kHashBytes);
    if (!nvme_key(*host_.key, NvmeRole::host).verify(signed_part(challenge_, sequence_, true).append(proof)))
        return refuse(Failure::proof);

    const bool wants_proof = field<std::uint8_t>(message, 8) != 0;
    Structure answer =
        begin_message(chap::kOwn, chap::kSuccess, chap::kHeaderBytes + (wants_proof ? chap::kHashBytes : 0));
    answer.set(6, 1, chap::kHashBytes).set(8, 1, wants_proof ? 1 : 0);
    if (wants_proof) {
        const std::string part =
            signed_part(message.substr(chap::kHeaderBytes + chap::kHashBytes, chap::kHashBytes),
                        field<std::uint32_t>(message, 12), false);
        answer.set_bytes(chap::kHeaderBytes,
                         nvme_key(*host_.key, NvmeRole::controller).sign(part).substr(part.size()));
    }
    answer_ = answer.take();
    step_ = wants_proof ? Step::confirmation : Step::succeeded;
}

void Authentication::refuse(Failure failure) {
    answer_ = begin_message(chap::kCommon, chap::kFailure, 8)
                  .set(6, 1, 1)
                  .set(7, 1, std::to_underlying(failure))
                  .take();
    step_ = Step::failed;
}

Structure Authentication::begin_message(std::uint8_t type, std::uint8_t id, std::size_t size) const {
    Structure message(size);
    message.set(0, 1, type).set(1, 1, id).set(4, 2, transaction_);
    return message;
}

std::string Authentication::signed_part(std::string_view challenge, std::uint32_t sequence,
                                        bool by_host) const {
    const std::string numbers = Structure(7).set(0, 4, sequence).set(4, 2, transaction_).take();
    return std::string(challenge) + numbers +
           (by_host ? "HostHost" + host_.nqn + '\0' + subsystem_
                    : "Controller" + subsystem_ + '\0' + host_.nqn);
}

}  // namespace sheepfold::nvme
