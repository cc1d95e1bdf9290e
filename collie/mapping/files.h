#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

/// For /sys, /proc and /run, where a file may vanish at any time, and then counts as empty.
namespace sheepfold::collie::mapping {

inline std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder) {
    std::vector<std::filesystem::path> entries;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error))
        entries.push_back(entry->path());
    return entries;
}

inline std::string first_line_of(const std::filesystem::path& path) {
    std::ifstream file(path);
    std::string line;
    std::getline(file, line);
    return line;
}

inline std::string link_target(const std::filesystem::path& link) {
    std::error_code error;
    return std::filesystem::read_symlink(link, error);
}

}  // namespace sheepfold::collie::mapping
