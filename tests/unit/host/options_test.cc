#include "host/options.h"

#include <gtest/gtest.h>

#include "sheepfold/base/limits.h"

namespace sheepfold::host {
namespace {

using Words = std::vector<std::string>;

/// Throws if the words are refused.
Options parse(Words words) {
    words.emplace_back("/store");
    auto invocation = parse_command_line(words);
    if (!invocation) throw std::runtime_error(invocation.error().message);
    return std::get<Options>(std::move(*invocation));
}

testing::AssertionResult is_refused_with(const Words& words, std::string_view cause) {
    const auto invocation = parse_command_line(words);
    if (!invocation && invocation.error().message.contains(cause)) return testing::AssertionSuccess();
    return testing::AssertionFailure() << (invocation ? "accepted" : invocation.error().message);
}

Words exports_of(const Options& options) {
    Words exports;
    for (const Endpoint& endpoint : options.nbd) {
        const auto* address = std::get_if<Address>(&endpoint);
        exports.push_back(address != nullptr ? to_string(*address) : std::get<1>(endpoint).native());
    }
    return exports;
}

TEST(SheepOptions, DefaultToOneHostOnLoopback) {
    const Options options = parse({});
    EXPECT_EQ(to_string(options.bind), "127.0.0.1:7000");
    EXPECT_EQ(options.advertised, options.bind);
    EXPECT_EQ(exports_of(options), Words{"127.0.0.1:10809"});
    EXPECT_EQ(options.cluster.driver, group::Choice::Driver::local);
    EXPECT_EQ(options.log_level, log::Level::info);
    EXPECT_FALSE(options.disk_space || options.gateway || options.foreground || options.pid_file);
}

TEST(SheepOptions, GoBeforeOrAfterTheDirectoryInAnySpelling) {
    const auto invocation =
        parse_command_line({"--nbd", "9", "-p7001", "my store/", "--zone=4294967295", "-fg", "-s", "1.5 gib",
                            "-l", " WARN\r", "-c", "Corosync:a", "-P", "pid"});
    ASSERT_TRUE(invocation) << invocation.error().message;
    const auto& options = std::get<Options>(*invocation);
    EXPECT_EQ(options.directory, std::filesystem::current_path() / "my store");
    EXPECT_EQ(options.pid_file, std::filesystem::current_path() / "pid");
    EXPECT_EQ(options.bind.port, 7001);
    EXPECT_EQ(options.zone, Zone(UINT32_MAX));
    EXPECT_EQ(options.disk_space, 1536 * kMiB);
    EXPECT_EQ(options.log_level, log::Level::warning);
    EXPECT_EQ(options.cluster.name, "a");
    EXPECT_TRUE(options.foreground && options.gateway);
    EXPECT_EQ(parse({"-l", "7"}).log_level, log::Level::debug);
    EXPECT_EQ(parse({"--"}).directory, "/store");
}

TEST(SheepOptions, OneAddressStandsInForTheOther) {
    EXPECT_EQ(to_string(parse({"--insecure", "-y", "192.0.2.1"}).bind), "192.0.2.1:7000");
    EXPECT_EQ(to_string(parse({"-b", "[::1]"}).advertised), "[::1]:7000");
    const Options both = parse({"--insecure", "-b", "0.0.0.0", "-y", "192.0.2.1"});
    EXPECT_EQ(to_string(both.advertised), "192.0.2.1:7000");
    EXPECT_EQ(exports_of(both), Words{"0.0.0.0:10809"});
    EXPECT_TRUE(is_refused_with({"d", "--insecure", "-b", "::"}, "--myaddr"));
}

TEST(SheepOptions, EachHostIsAZone) {
    const auto zone = [](const char* host, const char* port) {
        return parse({"--insecure", "-y", host, "-p", port}).zone;
    };
    EXPECT_EQ(zone("192.0.2.1", "1"), zone("192.0.2.1", "2"));
    EXPECT_NE(zone("192.0.2.1", "1"), zone("192.0.2.2", "1"));
    EXPECT_NE(zone("2001:db8:1::1", "1"), zone("2001:db8:2::1", "1"));
    EXPECT_EQ(zone("127.0.0.2", "1"), zone("::1", "1"));
}

TEST(SheepOptions, NbdMayBeServedInSeveralPlacesOrNone) {
    EXPECT_EQ(exports_of(parse({"--nbd", "1", "--nbd", "[::1]:2", "--nbd", "UNIX:/run/a:b"})),
              (Words{"127.0.0.1:1", "[::1]:2", "/run/a:b"}));
    EXPECT_EQ(exports_of(parse({"--nbd", "Off", "-p", "65535"})), Words{});
    EXPECT_TRUE(is_refused_with({"d", "-p", "65535"}, "above 65535"));
    EXPECT_TRUE(is_refused_with({"d", "--nbd", "off", "--nbd", "1"}, "does not go with"));
    EXPECT_TRUE(is_refused_with({"d", "--nbd", "7000"}, "already taken"));
    EXPECT_TRUE(is_refused_with({"d", "--nbd", "1", "--nbd", "127.0.0.1:1"}, "already taken"));
    EXPECT_TRUE(is_refused_with({"d", "--nbd", "::1:2"}, "in brackets"));
    EXPECT_TRUE(is_refused_with({"d", "--nbd", "/run/nbd"}, "unix:PATH"));
    EXPECT_TRUE(is_refused_with({"d", "--nbd", "unix:"}, "empty"));
    EXPECT_TRUE(is_refused_with({"d", "--nbd", "unix:/" + std::string(107, 'x')}, "at most 107 bytes"));
}

TEST(SheepOptions, NothingListensOffLoopbackWithoutConsent) {
    EXPECT_TRUE(is_refused_with({"d", "-y", "192.0.2.1"}, "--insecure"));
    EXPECT_TRUE(is_refused_with({"d", "-b", "::", "-y", "::1", "--nbd", "off"}, "--insecure"));
    EXPECT_TRUE(is_refused_with({"d", "--nbd", "0.0.0.0:1"}, "--insecure"));
}

TEST(SheepOptions, ABadValueIsRefusedWithTheRange) {
    for (const char* value : {"4294967297999999999", "-1", "1x", "?", ""}) {
        EXPECT_TRUE(is_refused_with({"d", "-p", value}, "from 1 to 65535")) << value;
        EXPECT_TRUE(is_refused_with({"d", "--nbd", value}, "from 1 to 65535")) << value;
        EXPECT_TRUE(is_refused_with({"d", "-z", value}, "from 0 to 4294967295")) << value;
        EXPECT_TRUE(is_refused_with({"d", "-s", value}, "from 64 MiB to 1 PiB")) << value;
        EXPECT_TRUE(is_refused_with({"d", "-l", value}, "debug, info, warning")) << value;
    }
    EXPECT_TRUE(is_refused_with({"d", "-p"}, "from 1 to 65535"));
    EXPECT_TRUE(is_refused_with({"d", "--port="}, "from 1 to 65535"));
    EXPECT_TRUE(is_refused_with({"d", "-z", "1", "-z", "2"}, "--zone takes one value"));
}

TEST(SheepOptions, WordsThatFitNowhereAreNamed) {
    EXPECT_TRUE(is_refused_with({}, "name the store's directory"));
    EXPECT_TRUE(is_refused_with({""}, "empty"));
    EXPECT_TRUE(is_refused_with({"a", "b"}, "\"b\" is one too many"));
    EXPECT_TRUE(is_refused_with({"--prot", "1", "a"}, "no option \"--prot\""));
}

TEST(SheepOptions, HelpAndVersionNeedNoDirectory) {
    EXPECT_TRUE(std::get<Printout>(parse_command_line({"-h"}).value()).text.contains("--disk-space"));
    EXPECT_TRUE(std::get<Printout>(parse_command_line({"-v"}).value()).text.starts_with("sheep "));
}

}  // namespace
}  // namespace sheepfold::host
