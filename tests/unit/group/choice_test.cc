#include <gtest/gtest.h>

#include <filesystem>

#include "control/group/drivers.h"

namespace sheepfold::group {
namespace {

std::string reading_of(std::string_view text) {
    const auto choice = parse_choice(text);
    if (!choice) return "refused";
    return (choice->driver == Choice::Driver::local ? "local " : "corosync ") + choice->name;
}

bool is_refused_with(std::string_view text, std::string_view words) {
    const auto choice = parse_choice(text);
    return !choice && choice.error().code == Code::invalid && choice.error().message.contains(words);
}

TEST(ClusterOption, IgnoresBlanksAndTheCaseOfTheDriver) {
    EXPECT_EQ(reading_of("local"), "local ");
    EXPECT_EQ(reading_of(" Corosync\r\n"), "corosync ");
    EXPECT_EQ(reading_of("LOCAL : /run/My Flock:2/ "), "local /run/My Flock:2");
    EXPECT_EQ(reading_of("corosync: Flock"), "corosync Flock");
}

TEST(ClusterOption, MakesARelativePathAbsolute) {
    EXPECT_EQ(reading_of("local:flock"), "local " + (std::filesystem::current_path() / "flock").string());
}

TEST(ClusterOption, ThatMakesNoSenseIsRefusedWithTheCause) {
    for (const char* text : {"", ":", "zookeeper:host", "locale", "/tmp/flock"}) {
        EXPECT_TRUE(is_refused_with(text, "local[:PATH] or corosync[:GROUP]")) << text;
    }
    EXPECT_TRUE(is_refused_with("local:", "lacks a directory"));
    EXPECT_TRUE(is_refused_with("corosync: ", "lacks a group name"));
    EXPECT_TRUE(is_refused_with("local:~/flock", "$HOME"));
}

TEST(ClusterOption, NeverCutsAGroupNameShort) {
    const std::string longest(128, 'x');
    EXPECT_EQ(reading_of("corosync:" + longest), "corosync " + longest);
    EXPECT_TRUE(is_refused_with("corosync:" + longest + "y", "at most 128 bytes"));
}

}  // namespace
}  // namespace sheepfold::group
