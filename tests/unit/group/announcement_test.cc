#include "control/group/announcement.h"

#include <gtest/gtest.h>

namespace sheepfold::group {
namespace {

const Greeting kGreeting{.announcement = {.node = NodeId({.high = 1, .low = 2}),
                                          .start = StartId(3),
                                          .address = Address::loopback(7004),
                                          .started = WallTime(1'700'000'000'000'005us)},
                         .process = {.pid_space = 6, .pid = 7}};

TEST(Announcements, ComeBackAsTheyWereSent) {
    const std::string bytes = encode(kGreeting);
    EXPECT_LT(bytes.size(), kMaxAnnouncementBytes);
    EXPECT_EQ(decode_greeting(bytes).value_or(Greeting{}), kGreeting);
}

TEST(Announcements, OfAnotherVersionAreRefusedByName) {
    const auto greeting = decode_greeting("sheepfold-group\n\x01\x02 and whatever follows");
    ASSERT_FALSE(greeting);
    EXPECT_EQ(greeting.error().code, Code::invalid);
    EXPECT_NE(greeting.error().message.find("version 258"), std::string::npos);
}

TEST(Announcements, ThatAreCutShortExtendedOrAlteredAreRefused) {
    const std::string bytes = encode(kGreeting);
    EXPECT_FALSE(decode_greeting(bytes + '\0'));
    for (std::size_t i = 0; i < bytes.size(); ++i) {
        EXPECT_FALSE(decode_greeting(bytes.substr(0, i))) << i;
        std::string altered = bytes;
        altered[i] ^= 1;
        EXPECT_FALSE(decode_greeting(altered)) << i;
    }
}

}  // namespace
}  // namespace sheepfold::group
