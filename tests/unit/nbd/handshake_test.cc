#include <cerrno>

#include "fixture.h"
#include "frontend/nbd/bounds.h"

namespace sheepfold::nbd::fake {
namespace {

using Replies = std::vector<OptionReply>;

const OptionReply kAck{1, ""};
constexpr std::uint32_t kUnsupported = 0x80000001;
constexpr std::uint32_t kInvalid = 0x80000003;
constexpr std::uint32_t kUnknown = 0x80000006;
constexpr std::uint32_t kTooBig = 0x80000009;
/// HAS_FLAGS, FLUSH, FUA, TRIM, WRITE_ZEROES, MULTI_CONN, CACHE and FAST_ZERO.
constexpr std::uint16_t kWritableFlags = 0b1101'0110'1101;

std::uint32_t sole_type(const Replies& replies) {
    return replies.size() == 1 ? replies[0].type : 0;
}

using NbdHandshake = Nbd;

TEST_F(NbdHandshake, InfoDescribesAnExportAndKeepsNothingOpen) {
    const Client client = greeted();
    const Replies expected{
        {3, encode_fields(std::uint16_t{0}, disk.size, kWritableFlags)},
        {3, encode_fields(std::uint16_t{3}, 1U, 4096U, 32U << 20U)},
        kAck,
    };
    EXPECT_EQ(client.ask(info, naming("disk")), expected);
    EXPECT_EQ(disk.open_volumes, 0U);
    EXPECT_EQ(client.ask(go, sized("disk") + encode_fields(std::uint16_t{1}, std::uint16_t{3})), expected);
    EXPECT_EQ(disk.open_volumes, 1U);
}

TEST_F(NbdHandshake, FlagsFollowTheVolumeAndTheFormOfReplies) {
    const Client client = greeted();
    const auto flags = [&] { return client.ask(info, naming("disk")).at(0).payload.substr(10); };
    client.agree(structured_reply);
    EXPECT_EQ(flags(), encode_fields(std::uint16_t{kWritableFlags | 0x80U}));
    disk.read_only = true;
    EXPECT_EQ(flags(), encode_fields(std::uint16_t{0b0101'1000'1111}));
}

TEST_F(NbdHandshake, ExportNamePadsItsAnswerUnlessToldNotTo) {
    for (const std::uint32_t flags : {1U, 3U}) {
        Client client = arrive();
        client.greet(flags);
        client.send_option(export_name, "disk");
        EXPECT_EQ(client.take(flags == 1 ? 134 : 10),
                  encode_fields(disk.size, kWritableFlags) + std::string(flags == 1 ? 124 : 0, '\0'));
        EXPECT_EQ(client.call(read, 0, 2).payload, "rr");
    }
}

TEST_F(NbdHandshake, ExportNameFailsByClosing) {
    for (const std::string& name :
         {std::string("other"), std::string(), std::string(kMaxOptionBytes + 1, 'x')}) {
        const Client client = greeted();
        client.send_option(export_name, name);
        EXPECT_TRUE(client.dropped() && client.heard_nothing()) << name.size();
    }
    EXPECT_TRUE(all_released());
}

TEST_F(NbdHandshake, GoSaysWhyItFailsAndMayBeTriedAgain) {
    const Client client = greeted();
    EXPECT_EQ(client.ask(go, naming("other")), (Replies{{kUnknown, "there is no VDI other"}}));
    EXPECT_TRUE(client.ask(go, naming("")).at(0).payload.contains("no default export"));
    EXPECT_TRUE(client.ask(go, naming(std::string(4097, 'x'))).at(0).payload.contains("at most 4096 bytes"));
    disks.failure = Error{Code::unavailable, "no quorum"};
    EXPECT_EQ(client.ask(go, naming("disk")), (Replies{{kUnknown, "no quorum"}}));
    EXPECT_EQ(client.ask(list), (Replies{{kUnknown, "no quorum"}}));
    disks.failure.reset();
    EXPECT_EQ(client.ask(go, naming("disk")).back(), kAck);
}

TEST_F(NbdHandshake, ALongReasonIsCutBetweenCharacters) {
    disks.failure = Error{Code::failed, std::string(4095, 'x') + "é"};
    EXPECT_EQ(greeted().ask(go, naming("disk")).at(0).payload, std::string(4095, 'x'));
}

TEST_F(NbdHandshake, ListNamesEveryExport) {
    disks.by_name["a b"];
    EXPECT_EQ(greeted().ask(list), (Replies{{2, sized("a b")}, {2, sized("disk")}, kAck}));
}

TEST_F(NbdHandshake, GoesOnAfterOptionsThatAreUnknownMalformedOrTooLarge) {
    const Client client = greeted();
    for (const std::uint32_t option :
         {0U, 4U, std::uint32_t{start_tls}, std::uint32_t{extended_headers}, ~0U}) {
        EXPECT_EQ(sole_type(client.ask(option, "payload")), kUnsupported) << option;
    }
    client.agree(structured_reply);
    for (const Option option : {list, structured_reply, info, go, list_contexts, set_contexts}) {
        for (const std::string& payload : {std::string("x"), encode_fields(~0U, ~0U), naming("disk") + "x",
                                           sized("disk") + encode_fields(~0U)}) {
            EXPECT_EQ(sole_type(client.ask(option, payload)), kInvalid) << option;
        }
    }
    EXPECT_EQ(sole_type(client.ask(go, std::string(kMaxOptionBytes + 1, 'x'))), kTooBig);
    EXPECT_EQ(client.ask(go, naming("disk")).back(), kAck);
}

TEST_F(NbdHandshake, EndsAtAbortAndAtNonsense) {
    const Client polite = greeted();
    EXPECT_EQ(polite.ask(abort_haggling), Replies{kAck});
    const Client newer = arrive();
    newer.greet(7);
    const Client browser = greeted();
    browser.send("GET / HTTP/1.1\r\n\r\n");
    EXPECT_TRUE(polite.dropped() && newer.dropped() && browser.dropped());
    EXPECT_TRUE(all_released());
}

TEST_F(NbdHandshake, TheNamespaceIsAWildcardOnlyInAList) {
    const Client client = greeted();
    const Replies listed{{4, encode_fields(0U) + "base:allocation"}, kAck};
    EXPECT_EQ(client.ask(list_contexts, querying("disk", {})), listed);
    EXPECT_EQ(client.ask(list_contexts, querying("disk", {"base:", "base:allocation"})), listed);
    EXPECT_EQ(client.ask(list_contexts, querying("disk", {"qemu:"})), Replies{kAck});

    EXPECT_EQ(sole_type(client.ask(set_contexts, querying("disk", {"base:allocation"}))), kInvalid);
    client.agree(structured_reply);
    EXPECT_EQ(client.ask(set_contexts, querying("disk", {"base:"})), Replies{kAck});
    EXPECT_EQ(client.ask(set_contexts, querying("disk", {"x-other:", "base:allocation"})),
              (Replies{{4, encode_fields(1U) + "base:allocation"}, kAck}));
}

TEST_F(NbdHandshake, ASelectionEndsWithTheNextOneEvenIfThatFails) {
    for (const std::string& next : {querying("disk", {}), querying("other", {"base:allocation"}),
                                    std::string("x"), std::string(kMaxOptionBytes + 1, 'x')}) {
        Client client = greeted();
        client.agree(structured_reply);
        client.agree(set_contexts, querying("disk", {"base:allocation"}));
        EXPECT_FALSE(client.ask(set_contexts, next).empty());
        client.agree(go, naming("disk"));
        EXPECT_EQ(client.call(block_status, 0, 1).error, EINVAL);
    }
}

TEST_F(NbdHandshake, TakesNoMoreOptionsFromAClientThatReadsNoReplies) {
    const Client client = greeted();
    client.clog(true);
    for (int i = 0; i < 100; ++i) client.send_option(list);
    EXPECT_EQ(client.wire->unread(), 99U * 16);
}

TEST_F(NbdHandshake, HasATimeLimitAndTransmissionHasNone) {
    const Client silent = arrive();
    Client idle = connect();
    pass(kHandshakePatience - 1ms);
    EXPECT_FALSE(silent.dropped());
    pass(1ms);
    EXPECT_TRUE(silent.dropped());
    pass(24h);
    EXPECT_EQ(idle.call(flush, 0, 0).error, 0U);
}

TEST_F(NbdHandshake, OneClientTooManyIsTurnedAwayUntilAnotherLeaves) {
    std::vector<Client> clients(net::kMaxSeats);
    for (Client& client : clients) client = connect();
    const auto refusal = greeted().ask(go, naming("disk"));
    ASSERT_EQ(sole_type(refusal), 0x80000002U);
    EXPECT_TRUE(refusal[0].payload.contains("all 1024 connections"));
    const Client plain = greeted();
    plain.send_option(export_name, "disk");
    EXPECT_TRUE(plain.dropped() && plain.heard_nothing());
    clients.back().vanish();
    EXPECT_EQ(connect().call(flush, 0, 0).error, 0U);
}

TEST_F(NbdHandshake, TheOldestUnfinishedHandshakeGivesWayToANewClient) {
    Client working = connect();
    std::vector<Client> silent(net::kMaxSeats - 1);
    for (Client& client : silent) client = greeted();
    EXPECT_EQ(connect().call(flush, 0, 0).error, 0U);
    EXPECT_TRUE(silent[0].dropped());
    EXPECT_FALSE(silent[1].dropped());
    EXPECT_EQ(working.call(flush, 0, 0).error, 0U);
}

TEST_F(NbdHandshake, AFailedAcceptIsTriedAgainAfterAPause) {
    port.knock(fail_errno(EMFILE, "cannot accept"));
    const Client client = arrive();
    EXPECT_TRUE(client.heard_nothing());
    pass(1s);
    EXPECT_FALSE(client.heard_nothing());
}

}  // namespace
}  // namespace sheepfold::nbd::fake
