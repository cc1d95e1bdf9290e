#include "sim/scenarios/story.h"

#include <cstdlib>

#include "sim/checks/audit.h"
#include "sim/checks/history.h"

namespace sheepfold::sim {
namespace {

Seed chosen_seed() {
    return Seed(GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 1);
}

World::Tracer chosen_tracer() {
    if (std::getenv("SHEEPFOLD_TRACE") == nullptr) return nullptr;
    return [](std::string_view line) { fmt::print("{}\n", line); };
}

std::string numbers_of(const EpochRecord& record) {
    std::string numbers;
    for (const Member& member : record.members)
        numbers += static_cast<char>('0' + member.address.port - kDefaultPort);
    std::ranges::sort(numbers);
    return numbers;
}

}  // namespace

Story::Story() : cluster(chosen_seed(), chosen_tracer()) {}

Result<> Story::begin(std::size_t nodes, unsigned copies, std::optional<unsigned> max_bad) {
    while (cluster.machines.size() < nodes) cluster.add_machine();
    admin::pb::Format format;
    format.set_copies(copies);
    format.set_min_copies(default_min_copies(copies));
    if (max_bad) format.set_max_bad(*max_bad);
    if (auto formed = cluster.form(format); !formed) return formed;
    if (auto created = cluster.admin.create(cluster.address(0), kVdi, kObjects * kObjectBytes); !created)
        return created;
    return write_image(0, 1);
}

Client Story::client(std::size_t gateway) {
    auto opened = Client::open(node(gateway), kVdi);
    EXPECT_OK(opened);
    return std::move(opened).value();
}

Result<> Story::write_image(std::size_t gateway, Stamp stamp) {
    auto opened = Client::open(node(gateway), kVdi);
    if (!opened) return pass_on(opened);
    for (std::uint64_t object = 0; object < kObjects; ++object) {
        if (auto written = opened->write({object * kBlocksPerObject}, stamp); !written) return written;
    }
    return {};
}

testing::AssertionResult Story::reads_image(std::size_t gateway, Stamp stamp) {
    auto opened = Client::open(node(gateway), kVdi);
    if (!opened) return succeeded(opened);
    for (std::uint64_t object = 0; object < kObjects; ++object) {
        const auto read = opened->read({object * kBlocksPerObject});
        if (!read) return succeeded(read);
        if (*read == stamp) continue;
        return testing::AssertionFailure()
               << "node " << gateway << " reads " << *read << " in object " << object;
    }
    return testing::AssertionSuccess();
}

testing::AssertionResult Story::ends_with_image(Stamp stamp) {
    if (auto calm = cluster.await_calm(); !calm) return succeeded(calm);
    HistoryCheck history;
    for (std::size_t number = 0; number < cluster.machines.size(); ++number) {
        if (!node(number).running()) continue;
        if (auto read = reads_image(number, stamp); !read) return read;
        if (auto one = history.look_at(node(number).disk()); !one) return succeeded(one);
    }
    return succeeded(audit(cluster));
}

std::string Story::table(std::size_t number) {
    std::string text;
    for (const auto& record : records_on(node(number).disk()))
        text += (text.empty() ? "" : " ") + numbers_of(*record);
    return text;
}

std::string Story::members(std::size_t number) {
    const std::string all = table(number);
    return all.substr(all.rfind(' ') + 1);
}

testing::AssertionResult Story::comes_to_members(std::size_t number, const std::string& wanted) {
    for (const Duration deadline = cluster.world.now() + 60s; cluster.world.now() < deadline; pass(10ms)) {
        if (members(number) == wanted && status(number).starts_with("running"))
            return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "node " << number << " has logged " << table(number) << " and is " << status(number);
}

std::string Story::status(std::size_t number) {
    const auto info = cluster.admin.info(cluster.address(number));
    return info ? info->description() : info.error().message;
}

std::string Story::refusal_of(std::size_t number) {
    until([&] { return !node(number).running(); });
    const std::optional<Result<>>& exit = node(number).exit();
    return exit && !*exit ? exit->error().message : "it was not refused";
}

std::shared_ptr<unsigned> Story::hold(std::function<bool(const Frame&)> matches) {
    const auto held = std::make_shared<unsigned>();
    cluster.fabric.set_tap([held, matches = std::move(matches)](const Frame& frame) {
        if (!matches(frame)) return Verdict::deliver;
        ++*held;
        return Verdict::hold;
    });
    return held;
}

}  // namespace sheepfold::sim
