# What the examples in other languages need, and their part of lint and interop.
