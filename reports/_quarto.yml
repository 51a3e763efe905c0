# Settings that the manuscripts share.
project:
  render: ["*.qmd"]
execute:
  echo: false
format:
  html:
    toc: true
    embed-resources: true
    html-math-method: plain
    header-includes: "<style>table.covstats { font-size: 0.8em; }</style>"
  docx:
    reference-doc: house.docx # written by each manuscript's first cell
  typst:
    citeproc: true # or the references would come last, and not under their heading
    margin: { x: 1in, y: 1in }
    fontsize: 10pt
    include-in-header:
      text: |
        #set page(header: align(center)[*Simulated data*])
        #show figure.where(kind: "quarto-float-tbl"): set block(breakable: true)
        #show figure.caption: set text(size: 9pt)
        #show figure.caption: set block(sticky: true)
        #show table: set text(size: 8.5pt, hyphenate: false)
        #show table: set par(justify: false)
        #set table.footer(repeat: false)
