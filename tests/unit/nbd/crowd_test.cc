#include "fixture.h"
#include "frontend/nbd/bounds.h"

namespace sheepfold::nbd::fake {
namespace {

using net::Budget;

/// Clients that want more than is read ahead, alone or together.
class NbdCrowd : public Nbd {
protected:
    /// The last of them are not read.
    static void overfill(Client& client) {
        for (std::size_t i = 0; i < kMaxRequestsInFlight + 5; ++i) client.post(write, i, 1, 0, "w");
    }

    /// Each asks for all that one connection may, and reads no reply.
    std::vector<Client> deaf_clients(std::size_t count) {
        std::vector<Client> clients(count);
        for (Client& client : clients) {
            client = connect();
            client.clog(true);
            for (int i = 0; i < 2; ++i) client.post(read, kGiB, kMaxRequestBytes);
        }
        return clients;
    }

    /// False if the client still has no reply after a minute.
    bool hears_soon(const Client& client) {
        for (int second = 0; second < 60 && client.heard_nothing(); ++second) pass(1s);
        return !client.heard_nothing();
    }
};

TEST_F(NbdCrowd, AClientThatDiesBehindItsUnreadRequestsIsSeenAtOnce) {
    Client client = connect();
    stall_from(0);
    overfill(client);
    client.vanish();
    EXPECT_TRUE(all_released());
    resume();
    EXPECT_EQ(disk.written, "");
}

TEST_F(NbdCrowd, IfOnlyAReplyBringsItsDeathToLightItsUnreadRequestsStillDie) {
    Client client = connect();
    stall_from(0);
    overfill(client);
    pass(1min);
    resume();
    pass(10ms);
    client.vanish();
    EXPECT_TRUE(all_released());
    EXPECT_EQ(disk.written.size(), kMaxRequestsInFlight);
}

TEST_F(NbdCrowd, APayloadThatLooksLikeAGoodbyeIsNone) {
    Client client = connect();
    stall_from(0);
    overfill(client);
    const std::string goodbye = encode_fields(0x25609513U, 2U, std::uint64_t{1}, std::uint64_t{0}, 0U);
    client.post(write, 0, goodbye.size(), 0, goodbye);
    client.half_close();
    EXPECT_TRUE(all_released());
}

TEST_F(NbdCrowd, AGoodbyeBehindUnreadRequestsHasThemAllFinished) {
    for (const bool waits : {true, false}) {
        Client client = connect();
        stall_from(0);
        overfill(client);
        client.post(disconnect, 0, 0);
        waits ? client.half_close() : client.vanish();
        resume();
        EXPECT_EQ(std::exchange(disk.written, {}).size(), kMaxRequestsInFlight + 5);
        EXPECT_EQ(client.wire->to_client.size(), waits ? 16 * (kMaxRequestsInFlight + 5) : 0U);
        EXPECT_TRUE(client.dropped() && all_released());
    }
}

TEST_F(NbdCrowd, RequestsThatAreStuckShareOneBudgetAndLeaveRoomForSmallerOnes) {
    stall_from(kGiB);
    const std::vector<Client> stuck = deaf_clients(40);
    EXPECT_LE(disk.waiting * kMaxRequestBytes, Budget::kBytesForEachUse);
    EXPECT_EQ(connect().call(read, 0, kObjectBytes).error, 0U);
    // It is not their fault.
    for (int second = 0; second < 60; ++second) pass(1s);
    for (const Client& client : stuck) EXPECT_FALSE(client.dropped());
    for (const Client& client : stuck) client.vanish();
    EXPECT_EQ(budget.in_use(), 0U);
}

TEST_F(NbdCrowd, ClientsThatReadNoRepliesAreCutOffOnlyWhenOthersNeedTheirMemory) {
    const std::vector<Client> first = deaf_clients(1);
    pass(24h);
    EXPECT_FALSE(first[0].dropped());

    const std::vector<Client> more = deaf_clients(6);
    Client client = connect();
    const auto cookie = client.post(read, 0, kMaxRequestBytes);
    EXPECT_TRUE(client.heard_nothing());
    ASSERT_TRUE(hears_soon(client));
    EXPECT_EQ(client.reply().cookie, cookie);
    EXPECT_TRUE(first[0].dropped());
}

TEST_F(NbdCrowd, SoAreClientsThatNeverSendTheirData) {
    std::vector<Client> mute(8);
    for (Client& client : mute) {
        client = connect();
        client.post(write, 0, kMaxRequestBytes);
    }
    Client client = connect();
    client.post(write, 0, kMaxRequestBytes, 0, std::string(kMaxRequestBytes, 'w'));
    EXPECT_TRUE(client.heard_nothing());
    EXPECT_TRUE(hears_soon(client));
    EXPECT_TRUE(mute[0].dropped());
}

TEST_F(NbdCrowd, WritesThatWaitKeepNobodyFromReading) {
    std::vector<Client> writers;
    for (std::uint64_t length = kMaxRequestBytes; length >= kMiB; length /= 2) {
        for (int i = 0; i < 8; ++i) writers.emplace_back(connect()).post(write, 0, length);
    }
    Client reader = connect();
    for (int i = 0; i < 2; ++i) reader.post(read, 0, kMaxRequestBytes);
    for (int i = 0; i < 2; ++i) EXPECT_EQ(reader.reply().error, 0U);
}

TEST_F(NbdCrowd, TheVolumeKnowsOfALongPauseUntilAllThatWasSentInItHasBeenRead) {
    Client client = connect();
    stall_from(0);
    overfill(client);
    pass(1min);
    resume();
    pass(1s);
    EXPECT_TRUE(disk.unread_since);
    pass(1s);
    client.post(read, 0, 1);
    EXPECT_FALSE(disk.unread_since);
}

TEST_F(NbdCrowd, SmallRequestsAreServedWhenAllOfTheBudgetIsStuck) {
    stall_from(kGiB);
    for (std::uint64_t length = kMaxRequestBytes; length >= kBlockBytes; length /= 2) {
        for (int i = 0; i < 8; ++i) connect().post(read, kGiB, length);
    }
    EXPECT_GE(budget.in_use(), Budget::kBytesForEachUse);
    EXPECT_EQ(connect().call(read, 0, Budget::kAllowanceBytes).error, 0U);
}

}  // namespace
}  // namespace sheepfold::nbd::fake
