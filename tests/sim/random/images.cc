#include "sim/random/images.h"

namespace sheepfold::sim {
namespace {

constexpr std::size_t kMaxImages = 16;

}  // namespace

Result<> Images::start() {
    for (int count = dice_.between(1, 3); count > 0; --count) {
        create_vdi();
        if (!cluster_.world.run_until([this] { return images_.back().must_exist(); }, 10s)) {
            return fail(Code::failed, "a healthy cluster creates no VDI");
        }
    }
    return {};
}

Image::Answer Images::send(wire::Method method, const google::protobuf::MessageLite& request) {
    return cluster_.admin.send(dice_.pick(cluster_.machines).config.address, method,
                               request.SerializeAsString());
}

Image* Images::pick(bool snapshot) {
    std::vector<Image*> choice;
    for (Image& image : images_) {
        if (!image.deletion && image.is_snapshot() == snapshot) choice.push_back(&image);
    }
    return choice.empty() ? nullptr : dice_.pick(choice);
}

Image& Images::pick_vdi() {
    return *pick(false);
}

Image& Images::pick_any() {
    Image* snapshot = dice_.one_in(3) ? pick(true) : nullptr;
    return snapshot != nullptr ? *snapshot : pick_vdi();
}

void Images::create_vdi() {
    admin::pb::CreateVdi request;
    request.set_name(fmt::format("v{}", images_.size()));
    request.set_size(kBytes);
    images_.push_back({.name = request.name(), .creation = send(wire::Method::vdi_create, request)});
}

void Images::take_snapshot() {
    admin::pb::VdiChange request;
    request.set_name(pick_vdi().name);
    request.set_tag(fmt::format("s{}", images_.size()));
    const std::string name = request.name() + '@' + request.tag();
    ledger_.begin_snapshot(name, request.name());
    images_.push_back({.name = name, .creation = send(wire::Method::vdi_snapshot, request)});
}

void Images::clone(const Image& snapshot) {
    admin::pb::VdiChange request;
    request.set_name(fmt::format("c{}", images_.size()));
    request.set_source(snapshot.name);
    ledger_.note_clone(request.name(), snapshot.name);
    images_.push_back({.name = request.name(), .creation = send(wire::Method::vdi_clone, request)});
}

void Images::flatten(const Image& vdi) {
    cluster_.world.trace("{} is to be flattened", vdi.name);
    admin::pb::VdiChange request;
    request.set_name(vdi.name);
    send(wire::Method::vdi_flatten, request);
}

void Images::remove(Image& image) {
    cluster_.world.trace("{} is to be deleted", image.name);
    admin::pb::VdiName request;
    request.set_name(image.name);
    image.deletion = send(wire::Method::vdi_delete, request);
}

void Images::replace_a_vdi() {
    remove(pick_vdi());
    create_vdi();
}

void Images::change() {
    Image* snapshot = pick(true);
    const bool may_add = images_.size() < kMaxImages;
    if (flattenings_left_ > 0 && dice_.one_in(10)) {
        --flattenings_left_;
        flatten(pick_vdi());
    } else if (snapshot != nullptr && dice_.one_in(4)) {
        remove(*snapshot);
    } else if (may_add && snapshot != nullptr && ledger_.pieces_seen(snapshot->name) == pieces_ &&
               dice_.one_in(2)) {
        clone(*snapshot);
    } else if (may_add && dice_.one_in(2)) {
        take_snapshot();
    }
}

void Images::note_answers() {
    for (const Image& image : images_) {
        if (image.is_snapshot() && image.must_exist()) ledger_.end_snapshot(image.name);
    }
}

Result<> Images::delete_all() {
    for (const Image& image : images_) {
        const Result<> removed = cluster_.admin.remove(cluster_.address(0), image.name);
        if (!removed && removed.error().code != Code::missing) return removed;
    }
    return {};
}

}  // namespace sheepfold::sim
