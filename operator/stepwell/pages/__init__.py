"""What the self-contained HTML pages share: a layout, a style sheet, colours and numbers."""
