#include "checkpoint/json.h"

#include <unordered_set>

#include "checkpoint/errors.h"
#include "checkpoint/text.h"

namespace samebits::checkpoint {
namespace {

using nlohmann::json;
using Event = json::parse_event_t;
using Visit = std::function<void(const std::string&, const json&)>;

constexpr int kMaxValuesInMember = 1024;

/// The parser's callback. It returns whether to keep what was just parsed.
class MemberFilter {
 public:
  MemberFilter(std::optional<std::string_view> inside, const Visit& visit)
      : inside_(inside), member_depth_(inside ? 2 : 1), visit_(visit) {}

  bool operator()(int depth, Event event, const json& parsed) {
    if (depth > kMaxJsonDepth) refuse("its JSON nests more than {} deep", kMaxJsonDepth);
    const bool opens = event == Event::object_start || event == Event::array_start;
    if (event == Event::key) return keeps_key(depth, parsed.get_ref<const std::string&>());
    if (depth > 0 && !is_wanted_) return false;
    if (depth < member_depth_) {
      if (event == Event::array_start || event == Event::value) refuse("expected a JSON object");
      has_object_ |= depth == member_depth_ - 1;
      return true;
    }
    if (++values_ > kMaxValuesInMember) {
      refuse("{} holds more than {} values", printable(key_), kMaxValuesInMember);
    }
    if (depth > member_depth_ || opens) return true;
    visit_(key_, parsed);
    return false;
  }

  bool has_object() const { return has_object_; }

 private:
  bool keeps_key(int depth, const std::string& key) {
    if (depth == 1) is_wanted_ = inside_ ? key == *inside_ : key != "__metadata__";
    if (!is_wanted_) return false;
    if (depth == member_depth_) {
      if (!keys_.insert(key).second) refuse("the name {} comes twice", printable(key));
      key_ = key;
      fields_.clear();
      values_ = 0;
    } else if (depth == member_depth_ + 1 && !fields_.insert(key).second) {
      refuse("{} has {} twice", printable(key_), printable(key));
    }
    return true;
  }

  std::optional<std::string_view> inside_;
  int member_depth_;
  const Visit& visit_;
  bool is_wanted_ = false;
  bool has_object_ = false;
  std::string key_;
  int values_ = 0;
  std::unordered_set<std::string> keys_;
  std::unordered_set<std::string> fields_;
};

}  // namespace

void for_each_member(std::string_view text, std::optional<std::string_view> inside,
                     const Visit& visit) {
  // The parser would take a NUL for the end of the text.
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    refuse("its JSON has a NUL at byte {}", nul);
  }
  MemberFilter filter(inside, visit);
  try {
    const json rest = json::parse(text, std::ref(filter));
  } catch (const json::parse_error& error) {
    refuse("its JSON is malformed at byte {}", error.byte);
  } catch (const json::out_of_range&) {
    refuse("its JSON has a number that is too large");
  }
  if (!filter.has_object()) refuse("its JSON has no \"{}\"", inside.value_or(""));
}

const std::string& string_field(const json& object, const char* key) {
  const auto field = object.find(key);
  if (field == object.end() || !field->is_string()) refuse("expected a string for \"{}\"", key);
  return field->get_ref<const std::string&>();
}

Dims counts_field(const json& object, const char* key) {
  const auto field = object.find(key);
  if (field == object.end() || !field->is_array()) refuse("expected a list for \"{}\"", key);
  if (field->size() > kMaxRank) refuse("\"{}\" has more than {} entries", key, kMaxRank);
  Dims counts;
  for (const json& count : *field) {
    if (!count.is_number_unsigned() || count.get<uint64_t>() > INT64_MAX) {
      refuse("expected whole numbers from 0 to 2^63 - 1 in \"{}\", got {}", key,
             count.dump(-1, ' ', true));
    }
    counts.push_back(count.get<int64_t>());
  }
  return counts;
}

}  // namespace samebits::checkpoint
