# Writes the made-up data frames beside it. Run from the project's root; needs haven, hms and bit64.
patients <- data.frame(
  id = c("001", "002", "003"),
  age = c(61L, NA, 70L),
  crp = c(12.5, 3.1, NA),
  icu = c(TRUE, NA, FALSE),
  stage = factor(c("Grave", NA, "Mild"), c("Mild", "Grave"), ordered = TRUE),
  town = c("Évora", NA, iconv("Peña", "UTF-8", "latin1")),
  day = as.Date(c("2020-03-14", NA, "1950-01-02")),
  taken = as.POSIXct(c("2020-07-01 09:30", NA, NA), tz = "Europe/Berlin"),
  clock = as.POSIXct(c("2020-07-01 09:30", NA, NA), tz = "UTC"),
  stay = as.difftime(c(30, 1.5, NA), units = "hours"),
  time = hms::hms(minutes = c(90, NA, 0)),
  long = bit64::as.integer64(c("12345678901234567", NA, "1")),
  row = 1:3
)
attr(patients$age, "label") <- "Age, years"
patients$sex <- haven::labelled_spss(c(2, 9, 1), c(Male = 1, Female = 2, Unknown = 9), na_values = 9)
patients$ward <- haven::labelled(c("E", "W", "E"), c(East = "E", West = "W"))
saveRDS(tibble::as_tibble(patients), "tests/data/r/patients.rds")

first <- data.frame(id = 1:2, arm = factor(c("B", "A")))
second <- data.frame(id = 3L, arm = factor("C"))
twice <- function(x) 2 * x
save(first, second, twice, file = "tests/data/r/session.RData", compress = "xz")
saveRDS(1:3, "tests/data/r/vector.rds")
