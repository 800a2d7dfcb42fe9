#pragma once

#include <string>
#include <string_view>

namespace quorem::viz {

/// The page that shows a trace, given as JSON. It embeds the trace with its record::Notes. Throws
/// FormatError if the trace is damaged.
std::string page_for(std::string_view json);

/// The files of viz/page as one document, made by embed.cmake, before and after the trace's place.
extern const std::string_view kPageStart;
extern const std::string_view kPageEnd;

}  // namespace quorem::viz
