# Records each example of RSpec in healhost's report, and can leave examples out. RSpec loads this
# through SPEC_OPTS. It prints nothing, and lets no error of its own reach the check.
module HealhostHook
  REPORT = ENV["HEALHOST_TEST_REPORT"].to_s
  # A run that an example starts is not recorded.
  ENV["HEALHOST_TEST_REPORT"] = ""

  def finish(*)
    HealhostHook.record(self) if equal?(RSpec.configuration.reporter)
    super
  end

  def self.record(reporter)
    tests = reporter.examples.map do |example|
      status = example.execution_result.status
      # An example without a title is described by its matcher, which a failure may not reach.
      name = example.metadata[:description_args].to_a.empty? ? example.id : example.full_description
      entry(name, %i[passed failed].include?(status) ? status : :skipped)
    end
    tests << entry("outside of examples", :error) if RSpec.world.non_example_failure
    File.write(REPORT, %({"runner":"rspec","tests":[#{tests.join(",")}]}\n), mode: "ab")
  rescue StandardError
    nil
  end

  # Loading the json library could clash with the version that the project's bundle asks for.
  def self.entry(name, outcome)
    escaped = name.b.gsub(/["\\\x00-\x1f]/n) { |byte| format("\\u%04x", byte.ord) }
    %({"name":"#{escaped}","outcome":"#{outcome}"})
  end

  def self.run_only(names)
    RSpec.configuration.define_derived_metadata do |it|
      own = [it[:full_description], RSpec::Core::Metadata.id_from(it)].map { |name| name.to_s.b }
      it[:healhost_probe] = true unless (own & names).empty?
    end
    RSpec.configuration.filter_run_including(:healhost_probe)
  rescue StandardError
    nil
  end

  unless REPORT.empty?
    RSpec::Core::Reporter.prepend(self)
    run_only(File.binread("@ONLY_TESTS@").split("\n")) if File.exist?("@ONLY_TESTS@")
  end
end
