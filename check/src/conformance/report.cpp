// The conformance check's results as text, and as JUnit's XML.
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <keyway/check.h>
#include <keyway/device_info.h>

#include <algorithm>
#include <bit>

namespace keyway {
namespace {

using Failure = CheckReport::Failure;

template <class Row>
std::string table_of(const std::vector<Row>& rows) {
  constexpr bool kHasUnsupported = std::same_as<Row, CheckResult::Row>;
  int width = 8;
  for (const Row& row : rows) width = std::max(width, static_cast<int>(row.op.size()));
  std::string text =
      absl::StrFormat("%-*s  native  fallback%s  failed\n", width, "operator", kHasUnsupported ? "  unsupported" : "");
  for (const Row& row : rows) {
    text += absl::StrFormat("%-*s  %6d  %8d", width, row.op, row.native, row.fallback);
    if constexpr (kHasUnsupported) text += absl::StrFormat("  %11d", row.unsupported);
    text += absl::StrFormat("  %6d\n", row.failed);
  }
  return text;
}

std::string heading_for(Device device) {
  const std::string name = device_info(device).name;
  return concat("The check of ", device, name.empty() ? "" : concat(" (", name, ")"), ":\n");
}

std::string text_of(const Failure& failure) {
  return concat(failure.name, " (", failure.arguments, ")\n  ", failure.reason, "\n  ", failure.command, "\n");
}

// Describes the first few failures of each operator in full, and gives the numbers of the rest.
std::string text_of(const std::vector<Failure>& failures) {
  constexpr int kShownForEach = 3;
  std::string text;
  std::map<std::string, int> shown;
  std::map<std::string, std::string> others;
  for (const Failure& failure : failures) {
    const std::string op = failure.name.substr(0, failure.name.find('/'));
    if (++shown[op] <= kShownForEach) {
      text += "\n" + text_of(failure);
    } else {
      others[op] += " " + failure.name.substr(op.size() + 1);
    }
  }
  for (const auto& [op, numbers] : others)
    text += concat("\nThese cases of ", op, " failed too; give one to --only as ", op, "/N:", numbers, "\n");
  return text;
}

// The length of the character that `text` begins with, or 0 if that is not UTF-8 or is one that XML cannot hold.
size_t character_length(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(first));
  if (length == 0) return first >= ' ' || first == '\n' || first == '\t' ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = first & (0x7fU >> length);
  for (const char letter : text.substr(1, length - 1)) {
    if (std::countl_one(static_cast<uint8_t>(letter)) != 1) return 0;
    code = (code << 6U) | (static_cast<uint8_t>(letter) & 0x3fU);
  }
  constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool allowed = code < 0xd800 || (code >= 0xe000 && code <= 0xfffd) || (code >= 0x10000 && code <= 0x10ffff);
  return allowed && code >= kLeast[length] ? length : 0;
}

// Escapes text for XML content or an attribute. A byte that cannot stand there is spelled as in C.
std::string xml_text(std::string_view text) {
  std::string xml;
  while (!text.empty()) {
    const size_t length = character_length(text);
    if (length == 0) {
      xml += absl::StrFormat("\\x%02x", static_cast<uint8_t>(text[0]));
    } else if (std::string_view("<>&\"").find(text[0]) != std::string_view::npos) {
      xml += concat("&#", static_cast<int>(text[0]), ";");
    } else {
      xml += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return xml;
}

}  // namespace

std::string to_string(const CheckReport& report) { return table_of(report.rows) + text_of(report.failures); }

std::string to_string(const CheckResult& result) {
  std::string text = result.rows.empty() ? "" : heading_for(result.device) + table_of(result.rows);
  text += text_of(std::vector<Failure>(result.failures.begin(), result.failures.end()));
  for (const std::string& note : result.notes) text += concat("\n", note, "\n");
  if (result.without_samples.empty()) return text;
  return concat(text, text.empty() ? "" : "\n", "These operators have no samples, so they were not checked: ",
                absl::StrJoin(result.without_samples, ", "), ".\nGive each some with kw::add_samples(lib, \"",
                result.without_samples[0],
                "\", make), from <keyway/check.h>, where make() returns the arguments of a few calls. In Python, use "
                "lib.samples or Compare's add_samples.\n");
}

std::string junit_xml(const CheckResult& result) {
  const std::string suite = xml_text(concat("keyway check ", result.device));
  const auto test_case = [&](const std::string& op, const std::string& inside) {
    return concat(R"(    <testcase classname=")", suite, R"(" name=")", xml_text(op), "\">", inside, "</testcase>\n");
  };
  std::string cases;
  size_t failed = 0;
  size_t skipped = result.without_samples.size();
  for (const CheckResult::Row& row : result.rows) {
    std::string details;
    for (const CheckResult::Failure& failure : result.failures) details += failure.op == row.op ? text_of(failure) : "";
    std::string inside;
    if (row.failed != 0) {
      ++failed;
      inside =
          concat(R"(<failure message=")", row.failed, R"( of its cases failed">)", xml_text(details), "</failure>");
    } else if (row.native + row.fallback == 0 && row.unsupported != 0) {
      ++skipped;
      inside = R"(<skipped message="unsupported"/>)";
    }
    cases += test_case(row.op, inside);
  }
  for (const std::string& op : result.without_samples)
    cases += test_case(op, R"(<skipped message="it has no samples"/>)");
  return concat(R"(<?xml version="1.0" encoding="UTF-8"?>)", "\n<testsuites>\n", R"(  <testsuite name=")", suite,
                R"(" tests=")", result.rows.size() + result.without_samples.size(), R"(" failures=")", failed,
                R"(" errors="0" skipped=")", skipped, "\">\n", cases, "    <system-out>",
                xml_text(absl::StrJoin(result.notes, "\n")), "</system-out>\n  </testsuite>\n</testsuites>\n");
}

}  // namespace keyway
