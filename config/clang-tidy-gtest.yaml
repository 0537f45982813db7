# clang-tidy's checks for the gtest files. Every check walks all of gtest's
# headers, and the path analysis every assertion's expansion, so ../.clang-tidy
# takes eight times as long. These are the mistakes that make a test vacuous or
# that running it under the sanitizers would not show.
Checks:
  - -*
  - bugprone-dangling-handle
  - bugprone-integer-division
  - bugprone-misplaced-widening-cast
  - bugprone-sizeof-container
  - bugprone-sizeof-expression
  - bugprone-suspicious-memset-usage
  - bugprone-suspicious-missing-comma
  - bugprone-suspicious-semicolon
  - bugprone-too-small-loop-variable
  - bugprone-unused-raii
  - bugprone-use-after-move
  - bugprone-virtual-near-miss
  - misc-redundant-expression
  - performance-for-range-copy
  - performance-unnecessary-copy-initialization
WarningsAsErrors: '*'
HeaderFilterRegex: '/test/'
ExcludeHeaderFilterRegex: '/include/'
