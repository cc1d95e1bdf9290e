#include <cerrno>

#include "fixture.h"
#include "frontend/nbd/bounds.h"

namespace sheepfold::nbd::fake {
namespace {

using NbdTransmission = Nbd;

TEST_F(NbdTransmission, SimpleRepliesServeAnyAlignment) {
    Client client = connect(false);
    EXPECT_FALSE(client.call(write, 4095, 3).chunk_type);
    const Reply data = client.call(read, disk.size - 5, 5);
    EXPECT_FALSE(data.chunk_type);
    EXPECT_EQ(data.payload, "rrrrr");
    EXPECT_EQ(disk.calls, (Calls{"write 4095+3", "read 8589934587+5"}));
    EXPECT_EQ(disk.written, "www");
}

TEST_F(NbdTransmission, OnceAgreedEveryReadHasAStructuredReply) {
    Client client = connect();
    const Reply data = client.call(read, 7, 2, dont_fragment);
    EXPECT_EQ(data.chunk_type, 1);
    EXPECT_EQ(data.payload, encode_fields(std::uint64_t{7}) + "rr");
    EXPECT_EQ(client.call(read, 7, 0).chunk_type, 0);
    EXPECT_EQ(client.call(read, disk.size, 1).chunk_type, 0x8001);
    disk.failure = Error{Code::corrupt, "no good copy"};
    EXPECT_EQ(client.call(read, 0, 1).payload, "no good copy");
}

TEST_F(NbdTransmission, ARequestMayArriveByteByByte) {
    const Client client = connect();
    const std::string request = encode_fields(0x25609513U, 1U, std::uint64_t{9}, std::uint64_t{5}, 2U) + "ab";
    for (const char byte : request) client.send({&byte, 1});
    EXPECT_EQ(client.reply().cookie, 9U);
    EXPECT_EQ(disk.written, "ab");
}

TEST_F(NbdTransmission, ARefusedRequestNeverReachesTheVolumeAndTheNextOneDoes) {
    struct Case {
        std::uint16_t command;
        std::uint64_t offset;
        std::uint64_t length;
        std::uint16_t flags;
        std::uint32_t error;
    };
    std::vector<Case> cases{
        {8, 0, 1, 0, EINVAL},
        {0xffff, 0, 1, 0, EINVAL},
        {write, 0, 1, 0x8000, EINVAL},
        {write, 0, 1, no_hole, EINVAL},
        {trim, 0, 4096, fast_zero, EINVAL},
        {read, 0, 1, one_extent, EINVAL},
        {flush, 0, 0, dont_fragment, EINVAL},
        {read, 0, kMaxRequestBytes + 1, 0, EINVAL},
        {write, 0, kMaxRequestBytes + 1, 0, EINVAL},
        {block_status, 0, 0, 0, EINVAL},
        {write_zeroes, 0, 4096, no_hole | fast_zero, ENOTSUP},
    };
    for (const Command command : {read, write, trim, cache, write_zeroes, block_status}) {
        const std::uint32_t error = command == write || command == write_zeroes ? ENOSPC : EINVAL;
        for (const std::uint64_t offset : {disk.size - 1, disk.size + 1, UINT64_MAX - 1, UINT64_MAX}) {
            cases.push_back({command, offset, 2, 0, error});
        }
    }
    for (const bool structured : {false, true}) {
        Client client = connect(structured);
        for (const Case& bad : cases) {
            EXPECT_EQ(client.call(bad.command, bad.offset, bad.length, bad.flags).error, bad.error)
                << "command " << bad.command << " at " << bad.offset << " with flags " << bad.flags;
        }
        EXPECT_EQ(client.call(write, 0, 1).error, 0U);
        EXPECT_EQ(std::exchange(disk.calls, {}), Calls{"write 0+1"});
    }
}

TEST_F(NbdTransmission, WhatNeedsStructuredRepliesIsRefusedWithoutThem) {
    Client client = connect(false);
    EXPECT_EQ(client.call(read, 0, 1, dont_fragment).error, EINVAL);
    EXPECT_EQ(client.call(block_status, 0, 1).error, EINVAL);
}

TEST_F(NbdTransmission, AReadOnlyExportRefusesEveryChange) {
    disk.read_only = true;
    Client client = connect();
    for (const Command command : {write, trim, write_zeroes})
        EXPECT_EQ(client.call(command, 0, 4096).error, EPERM);
    EXPECT_EQ(client.call(flush, 0, 0).error, 0U);
    EXPECT_EQ(client.call(read, 0, 1).error, 0U);
    EXPECT_EQ(disk.calls, Calls{"read 0+1"});
}

TEST_F(NbdTransmission, FailuresOfTheVolumeBecomeErrorsOfTheProtocol) {
    const std::map<Code, std::uint32_t> errors{
        {Code::full, ENOSPC}, {Code::invalid, EINVAL}, {Code::corrupt, EIO}, {Code::missing, EIO}};
    Client simple = connect(false);
    Client structured = connect();
    for (const auto& [code, error] : errors) {
        disk.failure = Error{code, "why"};
        for (const Command command : {read, write, trim, write_zeroes}) {
            EXPECT_EQ(simple.call(command, 0, 4096).error, error);
            EXPECT_EQ(structured.call(command, 0, 4096).error, error);
        }
        EXPECT_EQ(structured.call(write_zeroes, 0, 1, no_hole).error, error);
        EXPECT_EQ(structured.call(block_status, 0, 1).error, error);
    }
}

TEST_F(NbdTransmission, EveryCommandTakesFua) {
    disk.extents = {{1, false}};
    Client client = connect();
    for (const Command command : {read, write, flush, trim, cache, write_zeroes, block_status}) {
        EXPECT_EQ(client.call(command, 0, command == flush ? 0 : 1, fua).error, 0U) << command;
    }
}

TEST_F(NbdTransmission, ZeroingIsExactAndATrimIsRoundedInwardAtAnyLength) {
    Client client = connect();
    EXPECT_EQ(client.call(write_zeroes, 1, UINT32_MAX, fast_zero).error, 0U);
    EXPECT_EQ(client.call(trim, 1, UINT32_MAX).error, 0U);
    EXPECT_EQ(client.call(trim, 1, 8190).error, 0U);
    EXPECT_EQ(disk.calls, (Calls{"zero 1+4294967295", "zero 4096+4294963200"}));
}

TEST_F(NbdTransmission, ZerosThatKeepTheirSpaceAreWrittenObjectByObject) {
    EXPECT_EQ(connect().call(write_zeroes, kObjectBytes - 1, kObjectBytes + 3, no_hole).error, 0U);
    EXPECT_EQ(disk.calls, (Calls{"write 4194303+1", "write 4194304+4194304", "write 8388608+2"}));
    EXPECT_TRUE(is_all_zeros(as_bytes(disk.written)));
}

TEST_F(NbdTransmission, BlockStatusGivesOneExtentOrABoundedList) {
    Client client = connect();
    disk.extents = {{4096, false}, {UINT32_MAX - 4096, true}};
    const Reply all = client.call(block_status, 0, UINT32_MAX);
    EXPECT_EQ(all.chunk_type, 5);
    EXPECT_EQ(all.payload, encode_fields(1U, 4096U, 0U, UINT32_MAX - 4096, 3U));
    EXPECT_EQ(client.call(block_status, 0, UINT32_MAX, one_extent).payload, encode_fields(1U, 4096U, 0U));
    disk.extents.assign(2 * kMaxExtentsInReply, {4096, false});
    EXPECT_EQ(client.call(block_status, 0, kGiB).payload.size(), 4 + 8 * kMaxExtentsInReply);
}

TEST_F(NbdTransmission, RequestsReachTheVolumeInOrderAndAreAnsweredAsTheyEnd) {
    Client client = connect();
    stall_from(kMiB);
    const auto slow = client.post(write, kMiB, 1, 0, "s");
    EXPECT_EQ(client.call(write, 0, 1).error, 0U);
    EXPECT_EQ(client.call(flush, 0, 0).error, 0U);
    resume();
    EXPECT_EQ(client.reply().cookie, slow);
    EXPECT_EQ(disk.calls, (Calls{"write 1048576+1", "write 0+1"}));
}

TEST_F(NbdTransmission, AStalledVolumeGetsABoundedNumberOfRequestsAndTheRestLater) {
    Client client = connect();
    stall_from(0);
    for (std::size_t i = 0; i < 2 * kMaxRequestsInFlight; ++i) client.post(write, i, 1, 0, "w");
    EXPECT_EQ(disk.waiting, kMaxRequestsInFlight);
    resume();
    for (std::size_t i = 0; i < 2 * kMaxRequestsInFlight; ++i) ASSERT_EQ(client.reply().cookie, i + 1);
}

TEST_F(NbdTransmission, AClientThatReadsNoRepliesHoldsBoundedMemoryAndDelaysNobodyElse) {
    Client hoarder = connect();
    hoarder.clog(true);
    for (int i = 0; i < 3; ++i) hoarder.post(read, 0, kMaxBytesInFlight / 2);
    EXPECT_EQ(disk.calls.size(), 2U);
    EXPECT_EQ(connect().call(write, 0, 1).error, 0U);
    hoarder.clog(false);
    for (std::uint64_t cookie = 1; cookie <= 3; ++cookie) EXPECT_EQ(hoarder.reply().cookie, cookie);
}

TEST_F(NbdTransmission, DisconnectFinishesWhatIsPendingEvenIfTheClientDoesNotWait) {
    for (const bool waits : {true, false}) {
        Client client = connect();
        stall_from(0);
        client.post(write, 0, 1, 0, "a");
        client.post(write, kMiB, 1, 0, "b");
        client.post(disconnect, 0, 0);
        if (!waits) client.vanish();
        stall_from(kMiB);
        resume();
        EXPECT_EQ(std::exchange(disk.written, {}), "ab");
        EXPECT_EQ(client.wire->to_client.size(), waits ? 32U : 0U);
        EXPECT_TRUE(client.dropped() && all_released());
    }
}

TEST_F(NbdTransmission, WaitingAndHalfSentWritesDieWithTheirConnection) {
    Client client = connect();
    stall_from(kMiB);
    client.post(write, kMiB, 1, 0, "a");
    client.post(write, 0, 2, 0, "b");
    client.vanish();
    EXPECT_TRUE(all_released());
    resume();
    EXPECT_EQ(disk.written, "");
}

TEST_F(NbdTransmission, WritesQueuedBehindTheBudgetDieWhenAReplyCannotBeSent) {
    Client client = connect();
    client.clog(true);
    for (int i = 0; i < 2; ++i) client.post(read, 0, kMaxBytesInFlight / 2);
    client.post(write, 0, 1, 0, "w");
    client.vanish();
    EXPECT_TRUE(all_released());
    EXPECT_EQ(disk.written, "");
}

TEST_F(NbdTransmission, AWrongMagicNumberEndsTheConnection) {
    const Client client = connect();
    client.send(std::string(28, 'x'));
    EXPECT_TRUE(client.dropped() && client.heard_nothing() && all_released());
}

// An error would reach the guest, whereas a client repeats the requests of a lost connection.
TEST_F(NbdTransmission, ARevokedVolumeCutsItsClientOffWithoutAReply) {
    for (const std::size_t requests : {std::size_t{0}, std::size_t{1}, kMaxRequestsInFlight + 5}) {
        Client client = connect();
        stall_from(0);
        for (std::size_t i = 0; i < requests; ++i) client.post(write, 0, 1, 0, "w");
        disk.revoke();
        resume();
        EXPECT_TRUE(client.dropped() && client.heard_nothing() && all_released()) << requests;
    }
    EXPECT_EQ(disk.written, "");
}

TEST_F(NbdTransmission, AClosedVolumeDoesTheSame) {
    Client client = connect();
    disk.failure = Error{Code::closed, "this sheep is leaving"};
    client.post(read, 0, 1);
    EXPECT_TRUE(client.dropped() && client.heard_nothing() && all_released());
}

}  // namespace
}  // namespace sheepfold::nbd::fake
