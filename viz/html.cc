#include "viz/html.h"

namespace quorem::viz {

std::string page_for(std::string_view json) {
  std::string page(kPageStart);
  page.reserve(page.size() + json.size() + kPageEnd.size());
  for (const char letter : json) {
    // JSON has `<` only inside strings, and without it no text can end the script element.
    if (letter == '<') {
      page += "\\u003c";
    } else {
      page += letter;
    }
  }
  return page.append(kPageEnd);
}

}  // namespace quorem::viz
