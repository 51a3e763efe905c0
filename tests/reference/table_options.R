# R's answers for Table 1's options. From the project's root: Rscript tests/reference/table_options.R
d <- read.csv("tests/data/traps.csv")
d$iw <- d$w / 2 + d$age / 100
p <- function(test) test$p.value
write <- function(...) jsonlite::write_json(list(...), "tests/reference/table_options.json", digits = 12, auto_unbox = TRUE)
by_row <- function(counts) c(100 * prop.table(counts, 1))
write(
  row = by_row(table(d$stage, d$y)),
  weighted_row = by_row(xtabs(iw ~ stage + y, d)),
  ranges = unname(c(list(range(d$bm, na.rm = TRUE)), lapply(split(d$bm, d$y), range, na.rm = TRUE))),
  chosen = list(
    age = p(t.test(age ~ y, d)), bm = p(wilcox.test(bm ~ y, d, exact = FALSE)),
    stage = p(fisher.test(d$stage, d$y)), rare = p(suppressWarnings(chisq.test(d$rare, d$y)))
  ),
  within = unname(lapply(split(d, d$trt), \(own) list(
    age = p(wilcox.test(age ~ y, own, exact = FALSE)), stage = p(fisher.test(own$stage, own$y))
  )))
)
