#include "sheepfold/base/units.h"

#include <gtest/gtest.h>

#include "sheepfold/base/limits.h"

namespace sheepfold {
namespace {

TEST(Sizes, AreReadInPowersOf1024HoweverTheyAreSpelled) {
    for (const char* text : {"10G", "10g", "10GB", "10gb", "10GiB", "10 GiB", " 10G\r\n", "10737418240"}) {
        EXPECT_EQ(parse_size(text, 1, kMaxVdiBytes).value_or(0), 10 * kGiB) << text;
    }
    EXPECT_EQ(parse_size("1.5T", 1, kMaxVdiBytes).value_or(0), 1536 * kGiB);
    EXPECT_EQ(parse_size(".5k", 1, kMaxVdiBytes).value_or(0), 512U);
}

TEST(Sizes, ThatAreMalformedOrTooLargeAreRefusedWithTheRange) {
    for (const char* text : {"", "G", "-1", "1x", "nan", "1.5", "1,5G", "1.2.3G", "1e3", "5P", "17E", "0"}) {
        const auto size = parse_size(text, 1, kMaxVdiBytes);
        ASSERT_FALSE(size) << text;
        EXPECT_TRUE(size.error().message.contains("from 1 B to 4 PiB")) << size.error().message;
    }
}

TEST(Sizes, ArePrintedInTheLargestUnitThatFits) {
    EXPECT_EQ(format_size(1023), "1023 B");
    EXPECT_EQ(format_size(kMiB - 1), "1 MiB");
    EXPECT_EQ(format_size(1536 * kGiB), "1.5 TiB");
    EXPECT_EQ(format_size(UINT64_MAX), "16 EiB");
}

TEST(Times, AreReadHoweverTheyAreSpelled) {
    for (const char* text :
         {"5400", "5400s", "90m", "90 min", "90mins", "1.5h", "1H30M", "1 hour 30 minutes", " 1hr 30m\r\n"})
        EXPECT_EQ(parse_time(text, 0, 9999).value_or(0), 5400U) << text;
    EXPECT_EQ(parse_time("1w", 0, UINT32_MAX).value_or(0), parse_time("7 days", 0, UINT32_MAX).value_or(1));
    for (const char* text : {"", "h", "-1", "1.5", "5ms", "1month", "1m1h", "1h30", "0.5s", "3h", "1e3s",
                             "99999999999999999999w"})
        EXPECT_FALSE(parse_time(text, 0, 9999)) << text;
    EXPECT_EQ(format_time(0), "0 s");
    EXPECT_EQ(format_time(5430), "1 h 30 min");
    EXPECT_EQ(format_time(14 * 86400 + 59), "14 d");
}

TEST(Numbers, OutsideTheirRangeAreRefusedWithIt) {
    for (const char* text : {"4294967297", "18446744073709551617", "-1", "1x", "nan", "", "0x10", "0"}) {
        const auto number = parse_number(text, 1, 65535);
        ASSERT_FALSE(number) << text;
        EXPECT_TRUE(number.error().message.contains("from 1 to 65535"));
    }
    EXPECT_EQ(parse_number("010", 1, 65535).value_or(0), 10U);
}

TEST(QuotedText, EscapesControlCharactersAndKeepsOtherScripts) {
    EXPECT_EQ(quoted_text("a\nb\x1b"), R"("a\nb\x1b")");
    EXPECT_EQ(quoted_text("羊"), "\"羊\"");
}

}  // namespace
}  // namespace sheepfold
