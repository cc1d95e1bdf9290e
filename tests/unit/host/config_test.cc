#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "host/options.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::host {
namespace {

class SheepConfig : public testing::Test {
protected:
    ~SheepConfig() override { ::unlink(path.c_str()); }

    Result<Options> read(const std::string& text, std::vector<std::string> words = {}) {
        std::ofstream(path) << text;
        words.insert(words.end(), {"--config", path, "/store"});
        auto invocation = parse_command_line(words);
        if (!invocation) return pass_on(invocation);
        return std::get<Options>(std::move(*invocation));
    }

    std::string path = fmt::format("{}sheep-{}.conf", testing::TempDir(), getpid());
};

TEST_F(SheepConfig, MeansTheSameHoweverItWasTypedOrSaved) {
    for (const char* text : {
             "# Ours\nport = 7001\ndisk-space = \"1 GiB\"\ngateway = true\n",
             "# Ours\rport = 7001\rdisk-space = 1G\rgateway = true\r",
             "\xEF\xBB\xBF; Ours\r\n[Default]\r\nPORT=7001\r\nDisk_Space = '1G' # Small\r\nGateway = TRUE",
             "\u00A0port\u00A0=\u00A07001\u00A0\n\u00A0\ndisk-space\t= \"1\u00A0GiB\"\ngateway\n",
             "p = 7001\n--disk-space = 1G\ng\n",
         }) {
        const auto options = read(text);
        ASSERT_TRUE(options) << options.error().message;
        EXPECT_TRUE(options->bind.port == 7001 && options->disk_space == kGiB && options->gateway) << text;
    }
}

TEST_F(SheepConfig, TakesListsAndLeavesWhatIsQuotedAlone) {
    const std::vector<Endpoint> wanted{std::filesystem::path("/run/A #1\u00A0"),
                                       Address::resolve("::1", 9).value()};
    for (const char* text : {
             "nbd = [\"unix:/run/A #1\u00A0\", \"[::1]:9\"]",
             "nbd = [\n  'unix:/run/A #1\u00A0',  # Guests\n  [::1]:9,\n]\n",
             "nbd = \"unix:/run/A #1\u00A0\"\nzone = 1\nnbd = [::1]:9",
         }) {
        EXPECT_EQ(read(text).value().nbd, wanted) << text;
    }
}

TEST_F(SheepConfig, AnErrorNamesFileAndLine) {
    for (const char* line :
         {"prot = 1", "port = x", "port 1", "port: 1", "port =", "port = 1 2", "gateway = perhaps",
          "gateway = yes please", "pidfile = \"x", "nbd = [1,", "[sheep]", "help = true", "= 1"}) {
        const auto options = read(fmt::format("# Ours\r\nzone = 1\r\r{}\n\n", line));
        ASSERT_FALSE(options) << line;
        EXPECT_TRUE(options.error().message.starts_with(path + ":4: ")) << options.error().message;
    }
    EXPECT_TRUE(read("port = 1\n\nport = 2").error().message.starts_with(path + ":1,3: --port takes one"));
    EXPECT_TRUE(read(std::string("\xFF\xFEp\0=\0", 6)).error().message.contains("UTF-16"));
    EXPECT_TRUE(read("port = 1", {"-p", "x"}).error().message.starts_with("--port"));
}

TEST_F(SheepConfig, ALinkLocalAddressKeepsItsInterfaceOnThisHostOnly) {
    const Options options = read("insecure\nmyaddr = fe80::1%lo").value();
    EXPECT_EQ(to_string(options.bind), "[fe80::1%lo]:7000");
    EXPECT_EQ(to_string(std::get<Address>(options.nbd.at(0))), "[fe80::1%lo]:10809");
    EXPECT_EQ(to_string(options.advertised), "[fe80::1]:7000");
    EXPECT_EQ(options.scope, options.bind.scope);
    EXPECT_TRUE(read("insecure\nmyaddr = fe80::1").error().message.contains("needs its interface"));
}

}  // namespace
}  // namespace sheepfold::host
