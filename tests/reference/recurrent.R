# R's clustered variances of recurrent events' rates. Run from the project's root.
library(sandwich)
set.seed(1)
patients <- data.frame(id = 1:80, arm = rep(0:1, 40), frailty = rgamma(80, 0.7, 0.7))
d <- patients[rep(1:80, each = 8), ]
d$days <- sample(20:60, nrow(d), replace = TRUE)
d$winter <- rep(c(0, 0, 1, 1), 160)
d$event <- rbinom(nrow(d), 1, pmin(0.95, d$frailty * 0.3 * 0.6^d$arm))
d$frailty <- NULL
wald <- function(formula, term, units) {
  fit <- glm(formula, poisson, d, offset = log(days), control = list(epsilon = 1e-14))
  v <- vcovCL(fit, cluster = d$id, type = "HC0", cadjust = FALSE) * units / (units - 1)
  list(estimate = exp(coef(fit)[[term]]), std_error = sqrt(v[term, term]))
}
found <- list(
  rows = as.list(d), overall = wald(event ~ 1, 1, 80), arm = wald(event ~ arm, 2, 40),
  winter = wald(event ~ winter, 2, 80)
)
writeLines(jsonlite::toJSON(found, digits = NA, auto_unbox = TRUE), "tests/reference/recurrent.json")
