"""What all generated code is made with: the builder, the JIT, and arithmetic."""
