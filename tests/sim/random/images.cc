#include "sim/random/images.h"

#include "sim/random/attributes.h"
#include "sim/random/restore.h"

namespace sheepfold::sim {
namespace {

using wire::Method;

constexpr std::size_t kMaxImages = 16;
constexpr unsigned kMostCopies = 4;

admin::pb::VdiChange change_of(const Image& image) {
    admin::pb::VdiChange request;
    request.set_name(image.name);
    return request;
}

admin::pb::VdiName name_of(const Image& image) {
    admin::pb::VdiName request;
    request.set_name(image.name);
    return request;
}

}  // namespace

Access::Outcome outcome_of(const wire::Reply& reply) {
    if (reply) return Access::Outcome::done;
    const Code code = reply.error().code;
    return code == Code::unavailable || code == Code::closed ? Access::Outcome::unknown
                                                             : Access::Outcome::failed;
}

StorageWish StorageChoices::draw(Dice& dice) const {
    StorageWish wish;
    if (zones == 0) return wish;
    if (!dice.one_in(4)) {
        wish.parity = dice.between(1U, std::min(zones - 2, 3U));
        wish.data = dice.between(2U, std::min(zones - wish.parity, 4U));
    }
    if (classes.empty()) return wish;
    if (!dice.one_in(3)) wish.disk_class = dice.one_in(4) ? "" : dice.pick(classes);
    if (wish.has_code() && dice.one_in(3)) wish.write_class = dice.pick(classes);
    return wish;
}

StorageWish Images::draw_storage() {
    StorageWish wish = choices_.draw(dice_);
    if (wish.has_code()) fewest_copies_ = std::min(fewest_copies_, wish.parity + 1);
    if (!wish.empty())
        cluster_.world.trace("the next order has the code {}:{} and the classes {} and {}", wish.data,
                             wish.parity, wish.disk_class.value_or("-"), wish.write_class.value_or("-"));
    return wish;
}

template <typename Request>
void Images::add_storage(Request& request) {
    const StorageWish wish = draw_storage();
    if (!wish.empty()) wish.put(*request.mutable_storage());
    if (wish.has_code()) request.set_copies(0);
}

void Images::encode() {
    const Image* image = pick_any();
    if (image == nullptr) return;
    admin::pb::EncodeQuery query;
    query.set_name(image->name);
    send(Method::vdi_encode, query);
}

Result<> Images::start(unsigned default_copies, unsigned zones, StorageChoices choices) {
    choices_ = std::move(choices);
    constexpr std::array kRarer{&Images::flatten,      &Images::roll_back, &Images::resize,
                                &Images::alter_copies, &Images::restore,   &Images::use_attribute};
    kinds_ = {&Images::take_snapshot, &Images::take_snapshot, &Images::delete_snapshot, &Images::clone};
    for (const Order order : kRarer) {
        if (dice_.one_in(3)) kinds_.push_back(order);
    }
    if (choices_.zones > 0) {
        kinds_.push_back(&Images::encode);
        if (dice_.one_in(2)) kinds_.push_back(&Images::alter_copies);
        // The encoder moves blocks at any time.
        ledger_.note_rearrangement();
    }
    fewest_copies_ = default_copies;
    // With more, a write would need more zones than there are.
    if (dice_.one_in(3) || std::ranges::find(kinds_, &Images::alter_copies) != kinds_.end())
        most_copies_ = std::min(zones + 1, kMostCopies);

    for (int count = dice_.between(1, 3); count > 0; --count) {
        create_vdi();
        if (!cluster_.world.run_until([this] { return images_.back().must_exist(); }, 10s)) {
            return fail(Code::failed, "a healthy cluster creates no VDI");
        }
    }
    return {};
}

void Images::change() {
    if (!erasing_ && dice_.one_in(2)) (this->*dice_.pick(kinds_))();
}

Task<wire::Reply> Images::ask(Method method, const google::protobuf::MessageLite& request) {
    return cluster_.admin.exchange(cluster_.pick_machine().config.address, method,
                                   request.SerializeAsString());
}

void Images::send(Method method, const google::protobuf::MessageLite& request) {
    cluster_.admin.send(cluster_.pick_machine().config.address, method, request.SerializeAsString());
}

Image* Images::pick(bool snapshot) {
    std::vector<Image*> choice;
    for (Image& image : images_) {
        if (!image.may_be_gone && image.is_snapshot() == snapshot) choice.push_back(&image);
    }
    return choice.empty() ? nullptr : dice_.pick(choice);
}

Image* Images::pick_any() {
    Image* snapshot = dice_.one_in(3) ? pick(true) : nullptr;
    return snapshot != nullptr ? snapshot : pick_vdi();
}

Image* Images::pick_confirmed_snapshot() {
    Image* snapshot = pick(true);
    return snapshot != nullptr && snapshot->must_exist() ? snapshot : nullptr;
}

Image* Images::vdi_of(const Image& snapshot) {
    const auto vdi = std::ranges::find(images_, snapshot.vdi(), &Image::name);
    return vdi->must_exist() ? &*vdi : nullptr;
}

Image& Images::add(std::string name) {
    return images_.emplace_back(Image{.name = std::move(name), .may_be_gone = erasing_});
}

unsigned Images::draw_copies() {
    if (most_copies_ == 0) return 0;
    const unsigned copies = dice_.between(1U, most_copies_);
    fewest_copies_ = std::min(fewest_copies_, copies);
    return copies;
}

void Images::confirm(Image& image, std::uint64_t id) {
    image.created = ledger_.mark();
    if (image.is_snapshot()) ledger_.end_snapshot(image.name);
    if (const Image* other = ids_.try_emplace(id, &image).first->second; other != &image)
        ledger_.complain(fmt::format("{} and {} were both given the id {}", other->name, image.name, id));
}

Task<> Images::await_creation(Image& image, Task<wire::Reply> order) {
    const wire::Reply reply = co_await order;
    if (const auto info = wire::parse_reply<admin::pb::VdiInfo>(reply)) confirm(image, info->id());
}

void Images::create_vdi() {
    Image& vdi = add(fmt::format("v{}", images_.size()));
    admin::pb::CreateVdi request;
    request.set_name(vdi.name);
    request.set_size(kImageBytes);
    request.set_copies(dice_.one_in(2) ? draw_copies() : 0);
    add_storage(request);
    cluster_.world.trace("{} is to be created with {} copies", vdi.name, request.copies());
    cluster_.admin.start(await_creation(vdi, ask(Method::vdi_create, request)));
}

void Images::take_snapshot() {
    const Image* vdi = pick_vdi();
    if (vdi == nullptr || images_.size() >= kMaxImages) return;
    admin::pb::VdiChange request = change_of(*vdi);
    request.set_tag(fmt::format("s{}", images_.size()));
    Image& snapshot = add(vdi->name + '@' + request.tag());
    ledger_.begin_snapshot(snapshot.name, vdi->name);
    cluster_.admin.start(await_creation(snapshot, ask(Method::vdi_snapshot, request)));
}

void Images::clone() {
    const Image* snapshot = pick_confirmed_snapshot();
    if (snapshot == nullptr || images_.size() >= kMaxImages) return;
    Image& vdi = add(fmt::format("c{}", images_.size()));
    admin::pb::VdiChange request = change_of(vdi);
    request.set_source(snapshot->name);
    if (choices_.zones > 0 && dice_.one_in(2)) add_storage(request);
    ledger_.note_clone(vdi.name, snapshot->name);
    cluster_.admin.start(await_creation(vdi, ask(Method::vdi_clone, request)));
}

Task<> Images::await_deletion(Image& image) {
    cluster_.world.trace("{} is to be deleted", image.name);
    ledger_.note_rearrangement();
    image.may_be_gone = true;
    auto order = ask(Method::vdi_delete, name_of(image));
    const wire::Reply reply = co_await order;
    if (reply) image.deleted = ledger_.mark();
}

void Images::delete_snapshot() {
    if (Image* snapshot = pick(true)) cluster_.admin.start(await_deletion(*snapshot));
}

void Images::replace_a_vdi() {
    if (Image* vdi = pick_vdi(); vdi != nullptr && !vdi->pinned) cluster_.admin.start(await_deletion(*vdi));
    create_vdi();
}

void Images::flatten() {
    const Image* vdi = pick_vdi();
    if (vdi == nullptr) return;
    cluster_.world.trace("{} is to be flattened", vdi->name);
    ledger_.note_rearrangement();
    send(Method::vdi_flatten, change_of(*vdi));
    if (dice_.one_in(3)) cancel(*vdi);
}

void Images::alter_copies() {
    const Image* vdi = pick_vdi();
    if (vdi == nullptr) return;
    admin::pb::VdiChange request = change_of(*vdi);
    request.set_copies(draw_copies());
    add_storage(request);
    cluster_.world.trace("{} is to have {} copies", vdi->name, request.copies());
    ledger_.note_rearrangement();
    send(Method::vdi_alter_copy, request);
    if (dice_.one_in(3)) cancel(*vdi);
}

/// Soon, since such work is soon done.
void Images::cancel(const Image& vdi) {
    cluster_.world.after(dice_.between(0s, dice_.one_in(2) ? 10ms : 300ms), [this, &vdi] {
        cluster_.world.trace("the work on {} is to be cancelled", vdi.name);
        send(Method::vdi_cancel, name_of(vdi));
    });
}

void Images::roll_back() {
    const Image* snapshot = pick_confirmed_snapshot();
    Image* vdi = snapshot == nullptr ? nullptr : vdi_of(*snapshot);
    if (vdi == nullptr || rollbacks_left_ == 0) return;
    --rollbacks_left_;
    vdi->may_shrink = true;
    admin::pb::VdiChange request = change_of(*vdi);
    request.set_tag(snapshot->tag());
    Ledger::Reset& reset = ledger_.begin_reset({.vdi = vdi->name, .snapshot = snapshot->name});
    cluster_.admin.start(await_rollback(reset, ask(Method::vdi_rollback, request)));
}

Task<> Images::await_rollback(Ledger::Reset& reset, Task<wire::Reply> order) {
    const wire::Reply reply = co_await order;
    ledger_.end_reset(reset, outcome_of(reply));
}

void Images::resize() {
    Image* vdi = pick_vdi();
    if (vdi == nullptr) return;
    admin::pb::VdiChange request = change_of(*vdi);
    request.set_size(vdi->least_bytes + dice_.between<std::uint64_t>(1, kObjectBytes));
    cluster_.world.trace("{} is to have {} bytes", vdi->name, request.size());
    cluster_.admin.start(await_resize(*vdi, request.size(), ask(Method::vdi_resize, request)));
}

Task<> Images::await_resize(Image& vdi, std::uint64_t size, Task<wire::Reply> order) {
    const wire::Reply reply = co_await order;
    if (reply) vdi.least_bytes = std::max(vdi.least_bytes, size);
}

void Images::restore() {
    if (images_.size() >= kMaxImages) return;
    const Image* base = dice_.one_in(2) ? pick_confirmed_snapshot() : nullptr;
    Image* vdi = base == nullptr ? &add(fmt::format("r{}", images_.size())) : vdi_of(*base);
    if (vdi == nullptr) return;
    vdi->pinned = base != nullptr;
    Image& snapshot = add(fmt::format("{}@b{}", vdi->name, images_.size()));
    cluster_.admin.start(await_restore(snapshot, *vdi, base, dice_.one_in(2) ? draw_copies() : 0));
}

Task<> Images::await_restore(Image& snapshot, Image& vdi, const Image* base, unsigned copies) {
    const Backup backup{.snapshot = &snapshot,
                        .base = base,
                        .size = vdi.least_bytes,
                        .copies = copies,
                        .storage = draw_storage()};
    ++restores_;
    const auto id = co_await restore_backup(cluster_, ledger_, backup);
    --restores_;
    if (!id) co_return;
    confirm(snapshot, *id);
    if (base == nullptr) vdi.created = snapshot.created;
}

void Images::use_attribute() {
    // Always the same VDI, so that the few calls meet.
    if (!images_.front().must_exist() || attribute_calls_left_ == 0) return;
    --attribute_calls_left_;
    cluster_.admin.start(set_or_get_attribute(cluster_, ledger_, images_.front().name));
}

void Images::begin_erasure() {
    erasing_ = true;
    for (Image& image : images_) image.may_be_gone = true;
}

void Images::end_erasure(Position begin) {
    for (Image& image : images_) {
        if (image.created != 0 && image.created < begin && !image.pinned) image.deleted = ledger_.mark();
    }
    erasing_ = false;
    create_vdi();
}

void Images::doubt_after(Position since) {
    for (Image& image : images_) {
        image.may_shrink = true;
        if (image.deleted > since) image.deleted = 0;
        if (image.created == 0 || image.created > since) image.may_be_gone = true;
    }
}

Result<> Images::delete_all() {
    const auto names = cluster_.admin.list(cluster_.address(0));
    if (!names) return pass_on(names);
    std::set<std::string> all(names->begin(), names->end());
    for (const Image& image : images_) all.insert(image.name);
    for (const std::string& name : all) {
        const Result<> removed = cluster_.admin.remove(cluster_.address(0), name);
        if (!removed && removed.error().code != Code::missing) return removed;
    }
    return {};
}

}  // namespace sheepfold::sim
